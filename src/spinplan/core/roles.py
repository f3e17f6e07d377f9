"""Which parameters a call estimates, which of those it cares about, and which it knows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from spinplan.base.errors import InputError, choose
from spinplan.declaration.model import INPUT, Model

Targets = str | Sequence[str] | Mapping[str, float] | None

INPUT_ROLES = {
    "free": "unknown in every frame",
    "parametric": "of its declared form, with unknown parameters",
    "known": "known",
}


@dataclass(frozen=True)
class Roles:
    """The estimated parameters, targets first; each target's weight; and the role of the input function."""

    free: tuple[str, ...]
    weights: tuple[float, ...]
    input: str | None

    @property
    def targets(self) -> tuple[str, ...]:
        """The parameters whose precision matters."""
        return self.free[: len(self.weights)]


def assign_roles(model: Model, target: Targets, known: Collection[str], input: str | None = None) -> Roles:
    """Roles from a call's choices. Targets default to all that is not an amplitude, a nuisance or known."""
    names = [target] if isinstance(target, str) else list(target or ())
    for name in {*names, *known} - ({INPUT} if model.input else set()):
        model.parameter(name)
    if both := set(names) & set(known):
        raise InputError(f"{', '.join(sorted(both))} cannot be both a target and known.")
    input = _input_role(model, names, known, input)
    fixed = {*known, *(name for name, p in model.parameters.items() if p.default is not None and name not in names)}
    if input != "parametric":
        fixed |= set(model.input_parameters)
    if input in ("free", "parametric"):
        # Amplitudes only multiply one another and a free input, so only one of them can be estimated.
        amplitudes = [name for name, p in model.parameters.items() if p.amplitude and name not in fixed]
        fixed |= set(amplitudes if input == "free" else sorted(amplitudes, key=lambda name: name in names)[:-1])
    if blocked := [name for name in names if name in fixed or name == INPUT]:
        raise InputError(
            f"{blocked[0]} cannot be identified while the input function is {INPUT_ROLES[str(input)]}. "
            "Choose another target, or another --input (known or parametric)."
        )
    free = [name for name in model.parameters if name not in fixed]
    if not free:
        raise InputError(f"Every parameter of {model.name} is known, so there is nothing to estimate.")
    names = names or [n for n in free if not (model.parameters[n].amplitude or model.parameters[n].nuisance)] or free
    weights = [float(target[name]) if isinstance(target, Mapping) and target else 1.0 for name in names]
    if not all(0 <= weight < float("inf") for weight in weights) or not any(weights):
        raise InputError(f"Weights must be zero or more, and not all zero; got {weights}.")
    weighted = {name: weight for name, weight in zip(names, weights, strict=True) if weight}
    return Roles((*weighted, *(name for name in free if name not in weighted)), tuple(weighted.values()), input)


def _input_role(model: Model, targets: Collection[str], known: Collection[str], input: str | None) -> str | None:
    if model.input is None:
        if input:
            raise InputError(f"{model.name} has no input function.")
        return None
    form = set(model.input_parameters)
    if INPUT in known or form <= set(known):
        return "known"
    if input:
        choose(INPUT_ROLES, input, "role for the input function")
        return input
    return "parametric" if form & {*targets, *known} else "free"
