"""Verbs with many options, each of which is declared and documented once, as a field of a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

_HEADING = "Attributes:\n"


def takes_fields_of[**Fields, Request, Result](
    request: Callable[Fields, Request],
) -> Callable[[Callable[[Request], Result]], Callable[Fields, Result]]:
    """Make a function of one `request` object callable with that dataclass's fields as its arguments.

    Editors, type checkers and `help` all see the real signature. The "Attributes" of the dataclass and of its bases
    become the function's "Args".
    """

    def decorate(function: Callable[[Request], Result]) -> Callable[Fields, Result]:
        result = inspect.signature(function).return_annotation
        signature = inspect.signature(request).replace(return_annotation=result)

        @wraps(function)
        def call(*arguments: Fields.args, **keywords: Fields.kwargs) -> Result:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(request(*arguments, **keywords))

        call.__signature__ = signature  # type: ignore[attr-defined]
        call.__annotations__ = {name: field.annotation for name, field in signature.parameters.items()}
        call.__annotations__["return"] = result
        call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n{_described_fields(request)}"
        return call

    return decorate


def options_of(request: object, kind: Any) -> dict[str, Any]:
    """The values of a request's fields that the dataclass `kind` declares, by name."""
    return {each.name: getattr(request, each.name) for each in fields(kind)}


def _described_fields(request: object) -> str:
    docstrings = (inspect.cleandoc(base.__doc__ or "") for base in getattr(request, "__mro__", ()))
    return "\n".join(text.partition(_HEADING)[2] for text in docstrings if _HEADING in text)
