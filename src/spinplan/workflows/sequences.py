"""The part of `export` that makes a Pulseq sequence: the sequence, the plan of what it plays, and their figures."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from spinplan.base.errors import import_extra
from spinplan.base.signatures import options_of
from spinplan.base.text import Block, TextTable, counted, duration, number, percent, schedule
from spinplan.io.sequences.options import SequenceOptions
from spinplan.io.sequences.protocol import Protocol, protocol_for
from spinplan.models.preparations import SPIN_LOCKS, T2_PREPARATION, Preparation, least_share, timeline
from spinplan.planning.plan import Plan, Scored, plan_of
from spinplan.planning.preparation_errors import PreparationError, preparation_error
from spinplan.planning.rests import ShotOptions, in_formula
from spinplan.planning.rf_limits import RfLimits

if TYPE_CHECKING:
    from spinplan.io.sequences.building import PulseqSequence

CAUTION = (
    "These RF figures are no SAR calculation, and nerve stimulation is not checked. The scanner's own checks decide "
    "whether the sequence may run. No scanner has yet run these files: try a phantom first."
)
#: The spin locks that a report sets side by side.
_COMPARED = ("plain", "refocused", "balanced")
#: The parts whose time adds to that of a shot. A repetition time holds its inversion time.
_TIMED_PARTS = ("spin lock", "T2 preparation", "inversion", "repetition")


@dataclass(frozen=True)
class ExportedSequence:
    """A Pulseq sequence for a plan.

    Attributes:
        built: The sequence, with its timing and its RF figures.
        plan: That of exactly what it plays, with its true duration.
        notes: Where it departs from the design.
    """

    built: "PulseqSequence"  # noqa: UP037 (a signature would look the name up)
    plan: Plan
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON. Times are in ms, the duration in seconds and B1 in µT."""
        built, protocol = self.built, self.built.protocol
        figures = ("duration", "echo_time", "repetition_time", "duty_cycle", "b1_rms", "b1_rms_scan", "b1_peak")
        frequency = protocol.parts.get("lock frequency")
        return {
            **options_of(protocol.options, SequenceOptions),
            "matrix": list(protocol.options.shape),
            "lines": protocol.lines,
            "shots": protocol.shots,
            "recovery": protocol.recovery.tolist(),
            "rest": built.rests.tolist(),
            "preparation": _preparation_name(protocol),
            "cycled": protocol.cycled,
            "lock_frequency": None if frequency is None else frequency.tolist(),
            "limits": options_of(protocol.options, RfLimits),
            **{name: getattr(built, name) for name in figures},
            "caution": CAUTION,
        }

    def blocks(self) -> list[Block]:
        """The same as tables, and what they do not promise."""
        built, protocol, options = self.built, self.built.protocol, self.built.protocol.options
        preparation = _preparation_name(protocol)
        if "spin lock" in protocol.parts:
            preparation += f", lock at {_distinct(protocol.parts['lock frequency'])} Hz"
        rows = [
            ["preparation", preparation + (", phase-cycled" if protocol.cycled else "")],
            ["matrix", f"{_sizes(options.shape)} over {_sizes(options.fov)} mm"],
            ["readout", f"{options.flip_angle:g}°, TR {number(built.repetition_time)} ms, TE {built.echo_time:.3g} ms"],
            ["a measurement", f"{counted(protocol.shots, 'shot')} of up to {counted(protocol.lines, 'line')}"],
            ["recovery", f"{_distinct(protocol.recovery)} ms"],
            ["rest for the RF limits", f"{schedule(built.rests)} ms" if built.rests.any() else "none"],
            ["scan time", duration(built.duration)],
        ]
        load = [
            ["B1 RMS, highest shot", f"{built.b1_rms:.3g} µT", f"{options.b1_rms:g} µT"],
            ["B1 RMS, whole scan", f"{built.b1_rms_scan:.3g} µT", ""],
            ["B1 peak", f"{built.b1_peak:.3g} µT", f"{options.max_b1:g} µT"],
            ["duty cycle, highest shot", percent(built.duty_cycle), percent(options.duty_cycle)],
        ]
        return [
            TextTable("Sequence", ["quantity", "value"], rows),
            TextTable("RF", ["quantity", "played", "limit"], load),
            CAUTION,
        ]

    def preparation_errors(self) -> list[PreparationError]:
        """For the played times: each spin lock at the weakest frequency that is played, and the T2 preparation."""
        protocol = self.built.protocol
        parts = protocol.parts
        pulse, gap = float(parts["pulse length"]), float(parts["pulse gap"])
        has_both = "spin lock" in parts and "T2 preparation" in parts

        def error(label: str, preparation: Preparation, times: np.ndarray, frequency: float) -> PreparationError:
            timelines = [timeline(preparation, time, frequency, pulse, gap) for time in times]
            return preparation_error(label, times, timelines, protocol.cycled)

        errors = []
        if "spin lock" in parts:
            times = parts["spin lock"][parts["T2 preparation"] == 0] if has_both else parts["spin lock"]
            frequency, played = parts["lock frequency"].min(), str(parts["lock preparation"])
            for name in dict.fromkeys([*_COMPARED, played] if np.ptp(times) else []):
                label = f"{name}, {frequency:g} Hz{' (played)' if name == played else ''}"
                errors.append(error(label, SPIN_LOCKS[name], times, frequency))
        if "T2 preparation" in parts:
            # A first image that is shared is a spin lock. The shortest echo that holds the pulses stands in for it:
            # from the centre of the 90° pulse to that of a 180° one, which is twice as long, and the gap between them.
            shortest = (1.5 * pulse + gap) / least_share(T2_PREPARATION)
            times = parts["T2 preparation"][parts["spin lock"] == 0] if has_both else parts["T2 preparation"]
            if np.ptp(times):
                errors.append(error("T2 preparation (played)", T2_PREPARATION, np.maximum(times, shortest), 0))
        return errors


def sequence_for(plan: Plan, options: SequenceOptions) -> ExportedSequence:
    """Build and check the sequence of a plan."""
    # A setting that the design was told is meant, even where it has its default and the saved scan leaves it out.
    scan = plan.scan.replace(**{**plan.problem.settings, **plan.scan.settings})
    protocol = protocol_for(scan, options.within(plan.problem.shot))
    import_extra("pypulseq", "pulseq")
    from spinplan.io.sequences.building import build_sequence

    built = build_sequence(protocol)
    return ExportedSequence(built, _played_plan(plan, built), tuple(_notes(plan, built)))


def _played_plan(plan: Plan, built: PulseqSequence) -> Plan:
    """The plan of the played scan. A design that starts from it takes this sequence's timing."""
    scan = built.protocol.scan
    constant = {name: x for name, x in scan.settings.items() if name not in plan.problem.vary and not x.ndim}
    problem = replace(
        plan.problem,
        duration_without_rests=_duration_formula(plan, built),
        shot=_shot_options(built.protocol),
        settings={**plan.problem.settings, **constant},
    )
    if any(not np.array_equal(values, plan.scan.arrays[name]) for name, values in scan.arrays.items()):
        scored = replace(Scored.of(problem, scan), duration=built.duration)
        return plan_of(problem, scored, None, None, {})
    others = {name: replace(x, duration=x.scan.duration(problem.duration)) for name, x in plan.alternatives.items()}
    return replace(plan, problem=problem, scored=replace(plan.scored, duration=built.duration), alternatives=others)


def _shot_options(protocol: Protocol) -> ShotOptions:
    options, played_by = protocol.options, protocol.scan.model.played_by.values()
    locks = "spin lock" in played_by
    is_a_setting = "lock frequency" in played_by
    return ShotOptions(
        longest_lock=options.longest_lock if locks else None,
        duty_cycle=options.duty_cycle,
        b1_rms=options.b1_rms,
        shots=protocol.shots,
        lines=min(protocol.lines, options.shape[1] * options.shape[2]),
        lock_frequency=float(protocol.parts["lock frequency"][0]) if locks and not is_a_setting else None,
    )


def _duration_formula(plan: Plan, built: PulseqSequence) -> str:
    """The seconds of one measurement, without any rest, in the settings that the design chose or was given."""
    protocol, model = built.protocol, plan.scan.model
    timed = {part: name for name, part in model.played_by.items() if part in _TIMED_PARTS}
    if "repetition" in timed:
        is_planned = np.isfinite(plan.scan.with_defaults[timed["repetition"]]).all()
        del timed["inversion" if is_planned else "repetition"]
    fixed = np.mean(built.shot_lengths - built.rests - sum(protocol.parts[part] for part in timed))
    terms = [in_formula(model, name, "ms") for name in timed.values()]
    return f"{protocol.shots} * ({' + '.join(terms)} + {fixed:.2f}) / 1000"


def _notes(plan: Plan, built: PulseqSequence) -> list[str]:
    notes = []
    protocol, budget = built.protocol, plan.problem.constraints.budget
    if budget and built.duration > budget:
        notes.append(
            f"The sequence takes {duration(built.duration)}, over the plan's budget of {duration(budget)}. "
            f"Design again from the exported plan, which holds this sequence's timing, with `budget={budget:g}`."
        )
    if not protocol.cycled and "inversion" not in protocol.parts:
        notes.append(
            "Without phase cycling, what regrows during the readout lengthens the fitted time, most in thin tissue. "
            "Fewer `lines` lessen that."
        )
    return notes


def _preparation_name(protocol: Protocol) -> str:
    names = [str(protocol.parts["lock preparation"])] if "spin lock" in protocol.parts else []
    return " and ".join(names + [part for part in ("T2 preparation", "inversion") if part in protocol.parts])


def _sizes(values: Any) -> str:
    return " × ".join(f"{value:g}" for value in values)


def _distinct(values: np.ndarray) -> str:
    return schedule(np.unique(values))
