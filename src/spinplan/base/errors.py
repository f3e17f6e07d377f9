"""The error that bad input raises."""

from collections.abc import Mapping
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Input that cannot give a right result. The message names the cause and the fix."""


def choose[T](options: Mapping[str, T], name: str, what: str) -> T:
    """The option called `name`, or an error that lists the choices."""
    if name in options:
        return options[name]
    close = get_close_matches(str(name), list(options), n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(options) or 'none'}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """A library that only some users need, or an error with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'This needs {module}. In the spinplan folder, run: pip install ".[{extra}]"') from error
