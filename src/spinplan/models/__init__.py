"""The built-in signal models, one short file a family."""

from spinplan.base.errors import choose
from spinplan.declaration.model import Model
from spinplan.declaration.validation import validated
from spinplan.models import (
    decay,
    diffusion,
    gradient_echo,
    inversion_recovery,
    spin_echo,
    spin_lock_and_echo,
    spin_lock_bloch,
    spin_lock_dispersion,
    spoiled_gradient_echo,
)
from spinplan.models.hyperpolarized import inputless, pyruvate, vascular

MODELS: dict[str, Model] = {
    model.name: model
    for family in (
        decay,
        spin_lock_bloch,
        spin_lock_dispersion,
        spin_lock_and_echo,
        spin_echo,
        gradient_echo,
        inversion_recovery,
        spoiled_gradient_echo,
        diffusion,
        pyruvate,
        inputless,
        vascular,
    )
    for model in vars(family).values()
    if isinstance(model, Model)
}


def find_model(model: str | Model) -> Model:
    """A built-in model by name, or a user's own once its declaration has been checked."""
    if isinstance(model, str):
        return choose(MODELS, model, "model")
    return model if is_built_in(model) else validated(model)


def is_built_in(model: Model) -> bool:
    """Whether the model's name alone brings it back."""
    return any(getattr(model, "function", None) is built_in.function for built_in in MODELS.values())
