"""Which parameters a call estimates, which quantities it cares about, and which it knows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from spinplan.base.errors import InputError
from spinplan.core.input_function import hidden_by_input, input_role
from spinplan.declaration.model import INPUT, Model

#: One name, several, or a weight for each.
Targets = str | Sequence[str] | Mapping[str, float] | None


@dataclass(frozen=True)
class Roles:
    """The part that each quantity plays in a call.

    Attributes:
        free: The parameters that are estimated.
        leading: How many of them, from the first, are targets or have a target derived from them.
        targets: The parameters and derived quantities whose precision matters.
        weights: One for each target.
        input: The role of the input function, if there is one.
    """

    free: tuple[str, ...]
    leading: int
    targets: tuple[str, ...]
    weights: tuple[float, ...]
    input: str | None


def target_names(target: Targets) -> list[str]:
    """The names that a caller gave."""
    return [target] if isinstance(target, str) else list(target or ())


def assign_roles(model: Model, target: Targets, known: Collection[str], input: str | None = None) -> Roles:
    """Roles from a call's choices. Targets default to all that is not an amplitude, a nuisance or known."""
    named = target_names(target)
    _check_names(model, named, known)
    role = input_role(model, named, known, input)
    by_default = {name for name, each in model.parameters.items() if each.default is not None and name not in named}
    fixed = {*known, *by_default}
    fixed |= hidden_by_input(model, role, named, fixed)
    free = [name for name in model.parameters if name not in fixed]
    if not free:
        raise InputError(f"Every parameter of {model.name} is known, so there is nothing to estimate.")

    weights = _weights(target, named or _usual_targets(model, free))
    leading: list[str] = []
    for name in weights:
        sources = _free_sources(model, name, free)
        if not sources:
            raise InputError(f"{name} follows from known parameters alone, so it cannot be a target.")
        leading += [source for source in sources if source not in leading]
    ordered = (*leading, *(name for name in free if name not in leading))
    return Roles(ordered, len(leading), tuple(weights), tuple(weights.values()), role)


def _check_names(model: Model, targets: Collection[str], known: Collection[str]) -> None:
    for name in {*known, *(name for name in targets if name not in model.derived)}:
        if name != INPUT or model.input is None:
            model.parameter(name)
    if both := set(targets) & set(known):
        raise InputError(f"{', '.join(sorted(both))} cannot be both a target and known.")


def _usual_targets(model: Model, free: Sequence[str]) -> list[str]:
    derived = [name for name, each in model.derived.items() if each.target and _free_sources(model, name, free)]
    plain = [name for name in free if not (model.parameters[name].amplitude or model.parameters[name].nuisance)]
    return derived + plain or list(free)


def _free_sources(model: Model, target: str, free: Collection[str]) -> list[str]:
    """The estimated parameters that a target is, or is derived from."""
    sources = model.derived[target].arguments if target in model.derived else (target,)
    return [name for name in sources if name in free]


def _weights(target: Targets, names: Sequence[str]) -> dict[str, float]:
    """The weight of each target, without those of zero."""
    given = target if isinstance(target, Mapping) else {}
    weights = {name: float(given.get(name, 1)) for name in names}
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise InputError(f"Weights must be zero or more, and not all zero; got {list(weights.values())}.")
    return {name: weight for name, weight in weights.items() if weight}
