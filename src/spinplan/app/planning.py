"""Planning in one tab: what is chosen, the calls that follow from it, and their answer."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from spinplan.app import charts
from spinplan.app.calls import Call, Spelt
from spinplan.app.desk import Desk
from spinplan.app.folder import inside, values_or_files
from spinplan.app.jobs import blaming
from spinplan.base.arguments import as_options
from spinplan.base.errors import InputError
from spinplan.base.text import Block, percent
from spinplan.core.measurement_table import measurement_tables
from spinplan.declaration.model import Model
from spinplan.models import is_built_in
from spinplan.planning.curves import DesignCurves
from spinplan.planning.evaluation import Evaluation
from spinplan.planning.plan import Plan
from spinplan.planning.ranges import Grid
from spinplan.planning.tables import assumptions_table, evaluation_details
from spinplan.workflows.saving import save

DESIGNED, PRESENT = "designed", "present"
#: So many of the usual schedules, the best, stand beside the design. More would crowd the pictures and slow them.
_RIVALS = 2
#: For each kind of export, its folder below the plan's and its options.
_EXPORTS: dict[str, tuple[str, dict[str, object]]] = {
    "schedule": ("schedule", {}),
    "sequence": ("sequence", {"pulseq": True}),
}


class PilotRegion(NamedTuple):
    """A region of a scan as the tissue: the model that was fitted, the region in words, and the options of `design`."""

    model: str
    description: str
    options: Mapping[str, object]


@dataclass(frozen=True)
class PlanChoices:
    """What the user has chosen. Whatever is absent or None is the model's own.

    Attributes:
        model: Its name among those on offer.
        prior: For each parameter, its least and its greatest value.
        noise: The "snr" or the "sigma".
        length: The "count" or the "budget" in seconds.
        vary: For each setting that the design chooses, its least value, its greatest and its step.
        settings: The value of each other setting.
        present: The protocol that is in use, as typed for each setting.
        thorough: A smoothed design is searched from the usual number of starts, and not from one.
        pilot: A region that stands in for the prior and the noise.
    """

    model: str
    prior: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    noise: Mapping[str, float | None] = field(default_factory=dict)
    length: Mapping[str, float | None] = field(default_factory=dict)
    vary: Mapping[str, tuple[float | None, float | None, float | None]] = field(default_factory=dict)
    settings: Mapping[str, float | None] = field(default_factory=dict)
    present: Mapping[str, str] = field(default_factory=dict)
    thorough: bool = False
    pilot: PilotRegion | None = None


@dataclass(frozen=True)
class Answer:
    """A design, ready to show.

    Attributes:
        choices: What it answers.
        plan: The design.
        calls: Those that gave it, and the score of any present protocol.
        verdict: The present protocol against the design, in a sentence.
        present_fault: Why the present protocol could not be scored.
        notes: What a reader should know.
        charts: The pictures, for ECharts.
        blocks: The sentences and tables.
    """

    choices: PlanChoices
    plan: Plan
    calls: list[Call]
    verdict: str
    present_fault: str
    notes: list[str]
    charts: list[dict[str, Any]]
    blocks: list[Block]


class PlanDesk(Desk):
    """`answer` is that of the `choices`, unless a job is under way; None if they have a fault."""

    def __init__(self, models: Mapping[str, Spelt]) -> None:
        super().__init__(models)
        self.choices = PlanChoices(next(iter(models)))
        self.answer: Answer | None = None
        self.folder = "plan"
        self.saved: tuple[Call, ...] = ()
        self.news: list[Block] = []
        self._turn = asyncio.Lock()

    @property
    def model(self) -> Model:
        """The chosen model, with its usual channels."""
        model: Model = self.models[self.choices.model].value
        return model.with_channels(None)

    @property
    def is_current(self) -> bool:
        """Whether there is an answer, and it is that of the choices."""
        return self.answer is not None and self.answer.choices is self.choices

    def duplicate(self) -> PlanDesk:
        other = super().duplicate()
        other._turn = asyncio.Lock()
        return other

    async def choose(self, choices: PlanChoices, control: str) -> None:
        """Design for these choices. `control` is the one that changed, and so the likely cause of any fault."""
        self.choices, self.saved, self.news = choices, (), []
        self.cancel()
        # A cancelled design runs on to its next step. Waiting for it keeps a dragged slider from starting dozens.
        async with self._turn:
            if choices is not self.choices:
                return
            model, earlier = self.models[choices.model], self.answer
            await self.perform("Designing", lambda: _answer(model, choices, earlier), self._keep, control)

    async def take_pilot(self, pilot: PilotRegion) -> None:
        """Design for a region's tissue. For the same model, the other choices stay."""
        choices = self.choices if pilot.model == self.choices.model else PlanChoices(pilot.model)
        await self.choose(replace(choices, pilot=pilot), "pilot")

    async def save(self, kind: str) -> None:
        """Write the "plan" into `folder`; and for the "schedule" or the "sequence", that too, in a folder below it."""
        if self.answer is None or not self.is_current:
            return
        answer, typed = self.answer, self.folder
        model = self.models[answer.choices.model]

        def work() -> tuple[str, tuple[Call, ...], list[Block]]:
            folder = inside(typed)
            if kind not in _EXPORTS:
                save(answer.plan, folder)
                return folder, (), [f"Saved plan.json and report.html in {folder}."]
            below, options = _EXPORTS[kind]
            output = inside(str(Path(folder, below)))
            call = Call("export", [_saved_plan(answer.plan, model, folder)], {**options, "output": output})
            exported = call.run(output=None)  # first, so that a refusal leaves nothing behind
            save(answer.plan, folder)
            save(exported, output)
            notes = map(as_options, exported.summary()["notes"])
            told = f"Saved the plan in {folder}, and the {kind} in {output}. Fit with {Path(output, 'plan.json')}."
            return folder, (call,), [told, *notes, *exported.blocks()[1:]]

        def keep(result: tuple[str, tuple[Call, ...], list[Block]]) -> None:
            folder, self.saved, self.news = result
            self.answer = replace(
                answer, calls=_calls(model, answer.choices, answer.plan, folder, len(answer.calls) > 1)
            )

        await self.perform("Saving", work, keep, "folder")

    def _keep(self, answer: Answer) -> None:
        self.answer = answer


def _answer(model: Spelt, choices: PlanChoices, earlier: Answer | None) -> Answer:
    is_designed = earlier and replace(earlier.choices, present={}) == replace(choices, present={})
    plan = earlier.plan if earlier and is_designed else _design_call(model, choices, "plan").run(output=None)
    others: dict[str, Evaluation] = {}
    present_fault = ""
    if any(text.strip() for text in choices.present.values()):
        try:
            others[PRESENT] = _calls(model, choices, plan, "plan", True)[1].run()
        except InputError as error:
            present_fault = as_options(str(error))
    for name in sorted(plan.alternatives, key=lambda name: plan.alternatives[name].cost)[:_RIVALS]:
        others[name] = plan.alternatives[name].evaluation
    together = replace(plan.scored.evaluation, label=DESIGNED, alternatives=others)
    summary = together.summary()
    varied = {name: plan.scan.settings[name] for name in plan.problem.vary}
    precision, *compared = evaluation_details(summary)
    return Answer(
        choices=choices,
        plan=plan,
        calls=_calls(model, choices, plan, "plan", PRESENT in others),
        verdict=_verdict(plan, others[PRESENT]) if PRESENT in others else "",
        present_fault=present_fault,
        notes=[as_options(note) for note in summary["notes"]],
        charts=charts.design_charts(replace(DesignCurves.of(together), plan=plan)),
        blocks=[
            *compared,
            precision,
            *measurement_tables(varied, summary["units"], summary["channels"]),
            assumptions_table(summary),
        ],
    )


def _verdict(plan: Plan, present: Evaluation) -> str:
    both, target = (present, plan.scored.evaluation), plan.assumptions.roles.targets[0]
    if all(target in each.predicted for each in both):  # A biased protocol can have the least SD and yet be the worst.
        error, fractions = f"an RMS error in {target}", [each.predicted[target].rms for each in both]
    else:
        error, fractions = "a mean relative SD", [each.precision for each in both]
    now, designed = map(percent, fractions)
    return f"The present protocol has {error} of {now}; the design, {designed}."


def _calls(model: Spelt, choices: PlanChoices, plan: Plan, folder: str, with_present: bool) -> list[Call]:
    calls = [_design_call(model, choices, folder)]
    if with_present:
        settings = {name: values_or_files(text.strip()) for name, text in choices.present.items() if text.strip()}
        calls.append(Call("evaluate", [_saved_plan(plan, model, folder)], {"settings": settings}, PRESENT))
    return calls


def _design_call(model: Spelt, choices: PlanChoices, folder: str) -> Call:
    options: dict[str, object] = {"prior": {name: _prior(name, *ends) for name, ends in choices.prior.items()}}
    options |= {name: _number(name, value) for name, value in choices.noise.items()}
    if choices.pilot:
        options = dict(choices.pilot.options)
    options |= {name: _number(name, value) for name, value in choices.length.items()}
    options["vary"] = {name: _grid(name, *numbers) for name, numbers in choices.vary.items()}
    options["settings"] = {name: value for name, value in choices.settings.items() if value is not None}
    # With a penalty on roughness, one start nearly always finds the best schedule, in a fraction of the time.
    options["starts"] = 1 if model.value.smoothing and not choices.thorough else None
    return Call("design", [model], {**options, "output": folder}, "plan")


def _saved_plan(plan: Plan, model: Spelt, folder: str) -> Spelt:
    """The plan as an argument. A command reads it from its folder, and has to be told a user's model again."""
    told = () if is_built_in(model.value) else ("--model", *model.words)
    return Spelt(plan, (str(Path(folder, "plan.json")), *told), "plan")


def _number(control: str, value: float | None) -> float:
    if value is None:
        with blaming(control):
            raise InputError("Give a number.")
    return int(value) if control == "count" and value == int(value) else float(value)


def _prior(name: str, low: float | None, high: float | None) -> float | tuple[float, float]:
    ends = _number(name, low), _number(name, high)
    return ends[0] if low == high else ends


def _grid(name: str, low: float | None, high: float | None, step: float | None) -> Spelt:
    numbers = [_number(name, low), _number(name, high), *([step] if step else [])]
    texts = [f"{number:.10g}" for number in numbers]
    with blaming(name):
        return Spelt(Grid(*numbers), (":".join(texts),), f"sp.Grid({', '.join(texts)})")
