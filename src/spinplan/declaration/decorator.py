"""`model`: from an annotated function to a `Model`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_type_hints, overload

from spinplan.base.engine import Array
from spinplan.base.errors import InputError
from spinplan.declaration.model import INPUT, Model, ModelOptions
from spinplan.declaration.quantities import Input, Parameter, Precomputed, Setting, arguments_of

Declaration = Parameter | Setting | Input | Precomputed

#: The argument by which a precomputing function asks for the number of measurements.
COUNT = "count"


@overload
def model(function: Callable[..., Array], /, **options: Any) -> Model: ...
@overload
def model(**options: Any) -> Callable[[Callable[..., Array]], Model]: ...
def model(
    function: Callable[..., Array] | None = None, /, **options: Any
) -> Model | Callable[[Callable[..., Array]], Model]:
    """Declare a signal model, as `@sp.model` or `@sp.model(name=..., ...)`.

    The function gives the signed, noise-free signal of one voxel, with one value for each measurement. Annotate each
    argument with a `Parameter`, a `Setting`, a `Precomputed` or an `Input`. `ModelOptions` lists the `options`.
    """
    if function is None:
        return lambda function: model(function, **options)
    declared = _declarations(function)
    if missing := [name for name in arguments_of(function) if name not in declared]:
        raise _undeclared(missing[0], function)
    source = _of_kind(declared, Input).get(INPUT)
    helpers = [each.function for each in _of_kind(declared, Precomputed).values()]
    for helper in [source.form, *helpers] if source else helpers:
        declared = {**declared, **_declarations(helper)}
        if missing := [name for name in arguments_of(helper) if name not in (*declared, COUNT)]:
            raise _undeclared(missing[0], helper)
    return Model(
        function=function,
        parameters=_of_kind(declared, Parameter),
        settings=_of_kind(declared, Setting),
        precomputed=_of_kind(declared, Precomputed),
        input=source,
        **vars(ModelOptions(**{"name": function.__name__, **options})),
    )


def _declarations(function: Callable[..., object]) -> dict[str, Declaration]:
    """The declaration of each argument that has one. A default in the signature becomes the declaration's."""
    hints = get_type_hints(function, include_extras=True)
    declared: dict[str, Declaration] = {}
    for name, argument in inspect.signature(function).parameters.items():
        notes = getattr(hints.get(name), "__metadata__", ())
        found = [note for note in notes if isinstance(note, Declaration)]
        if not found:
            continue
        (declaration, *others) = found
        if others or (isinstance(declaration, Input) and name != INPUT):
            raise _undeclared(name, function)
        if argument.default is not argument.empty and isinstance(declaration, Parameter | Setting):
            declaration = replace(declaration, default=argument.default)
        declared[name] = declaration
    return declared


def _of_kind[T](declared: dict[str, Declaration], kind: type[T]) -> dict[str, T]:
    return {name: each for name, each in declared.items() if isinstance(each, kind)}


def _undeclared(name: str, function: Callable[..., object]) -> InputError:
    return InputError(
        f"Argument {name} of {function.__name__} needs exactly one declaration: "
        "Annotated[sp.Array, sp.Parameter(...)] or Annotated[sp.Array, sp.Setting(...)]."
    )
