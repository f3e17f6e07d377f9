"""A call of a verb, held as a value. It is run, and spelt as a command and as Python, so the three cannot differ."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import spinplan
from spinplan.base.arguments import as_options
from spinplan.declaration.model import Model
from spinplan.io.user_models import load_model
from spinplan.models import MODELS

#: The functions whose name is not that of their verb.
_FUNCTIONS = {"simulate": "simulate_phantom"}
#: The option of a verb that its command takes as the first word.
_LEADING = {"inspect": "model"}
#: The significant digits of a number: more than any control gives, and fewer than show rounding error.
_DIGITS = 10


@dataclass(frozen=True)
class Spelt:
    """An argument that is an object, with the `words` that stand for it in a command and its `code` in Python."""

    value: Any
    words: tuple[str, ...]
    code: str

    @classmethod
    def text(cls, value: object, text: str) -> Spelt:
        """An object that both know by this text."""
        return cls(value, (text,), _code(text))

    @classmethod
    def words_of(cls, texts: object) -> Spelt:
        """One text or several, each of which is a word of its own in a command."""
        return cls(texts, tuple(_positional(texts)), _code(texts))


@dataclass(frozen=True)
class Call:
    """A verb with its positional `arguments` and its `options`. Python keeps the result in `variable`.

    A value is text, a number, a (low, high) pair, a list, a mapping of those, or `Spelt`. An empty option is left out.
    """

    verb: str
    arguments: Sequence[object]
    options: Mapping[str, object] = field(default_factory=dict)
    variable: str = ""

    def run(self, **changes: object) -> Any:
        """The result, with any `changes` to the options."""
        options = {name: _value(value) for name, value in self._given.items()}
        return getattr(spinplan, self._function)(*map(_value, self.arguments), **options | changes)

    @property
    def command(self) -> str:
        """As it is typed in a shell."""
        options = self._given
        leading = [options.pop(name) for name in list(options) if name == _LEADING.get(self.verb)]
        words = ["spinplan", self.verb, *(word for each in (*leading, *self.arguments) for word in _positional(each))]
        for name, value in options.items():
            words += _option(as_options(f"`{name}`"), value)
        return shlex.join(words)

    @property
    def python(self) -> str:
        """As a line of Python, after `import spinplan as sp`."""
        arguments = [*map(_code, self.arguments), *(f"{name}={_code(x)}" for name, x in self._given.items())]
        call = f"sp.{self._function}({', '.join(arguments)})"
        return f"{self.variable} = {call}" if self.variable else call

    @property
    def _function(self) -> str:
        return _FUNCTIONS.get(self.verb, self.verb)

    @property
    def _given(self) -> dict[str, object]:
        return {name: value for name, value in self.options.items() if value not in (None, "", {}, [])}


def offered_models(own: Sequence[str]) -> dict[str, Spelt]:
    """The models that a page can choose from, by name: the user's `own`, given as file.py:function, then the rest.

    These files are run now. Afterwards a page only ever picks a name.
    """
    models: dict[str, Model] = {source: load_model(source) for source in own} | dict(MODELS)
    return {source: Spelt.text(model, source) for source, model in models.items()}


def _value(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _value(each) for key, each in value.items()}
    return value.value if isinstance(value, Spelt) else value


def _positional(value: object) -> Sequence[str]:
    if isinstance(value, Spelt):
        return value.words
    return value if isinstance(value, list) else [str(value)]


def _option(option: str, value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from (option, f"{key}={_typed(each)}")
    elif isinstance(value, Spelt):
        yield from (option, *value.words)
    else:
        yield from (option,) if value is True else (option, _typed(value))


def _typed(value: object) -> str:
    if isinstance(value, Spelt):
        return value.words[0]
    if isinstance(value, tuple):
        return ":".join(map(_typed, value))
    if isinstance(value, list):
        return (";" if isinstance(value[0], list) else ",").join(map(_typed, value))
    return f"{value:.{_DIGITS}g}" if isinstance(value, float) else str(value)


def _code(value: object) -> str:
    if isinstance(value, Spelt):
        return value.code
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_code(key)}: {_code(each)}" for key, each in value.items()) + "}"
    if isinstance(value, tuple | list):
        items = ", ".join(map(_code, value))
        return f"({items})" if isinstance(value, tuple) else f"[{items}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else _typed(value)
