"""Everything that a Python user can reach says what it is."""

import dataclasses
import inspect
import re
from functools import cached_property

import pytest

import spinplan as sp


def exported(module):
    defined = [name for name, value in vars(module).items() if inspect.getmodule(value) is module]
    for name in getattr(module, "__all__", None) or [name for name in defined if not name.startswith("_")]:
        value = getattr(module, name)
        if inspect.ismodule(value) and value.__name__.startswith("spinplan"):
            yield from exported(value)
        elif callable(value) and getattr(value, "__module__", "").startswith("spinplan"):
            yield pytest.param(value, id=f"{module.__name__}.{name}")


def own_text(value):
    """A dataclass without a docstring is given its signature as one."""
    text = inspect.getdoc(value) or ""
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def unmentioned(names, text):
    return [name for name in names if not name.startswith("_") and not re.search(rf"\b{name}\b", text)]


@pytest.mark.parametrize("value", list(exported(sp)))
def test_a_public_name_has_a_docstring_that_covers_its_parts(value):
    assert own_text(value)
    if not inspect.isclass(value):
        if "Args:" in own_text(value):
            assert unmentioned(inspect.signature(value).parameters, own_text(value)) == []
        return
    bases = [base for base in value.__mro__ if base.__module__.startswith("spinplan")]
    members = {name for base in bases for name, member in vars(base).items() if is_public_code(name, member)}
    assert [name for name in sorted(members) if not inspect.getdoc(getattr(value, name))] == []
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value)]
        assert unmentioned(fields, " ".join(map(own_text, bases))) == []


def is_public_code(name, member):
    is_code = inspect.isfunction(member) or isinstance(member, property | cached_property | classmethod | staticmethod)
    return is_code and not name.startswith("_")
