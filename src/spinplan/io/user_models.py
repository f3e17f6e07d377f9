"""A user's model, from `file.py:function`."""

import sys
import traceback
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.declaration.model import Model
from spinplan.models import find_model


def load_model(source: str) -> Model:
    """A built-in model by name, or the one that `file.py:function` names. The file is run."""
    file, _, name = source.rpartition(":") if ".py:" in source else (source, "", "")
    if not file.endswith(".py"):
        return find_model(source)
    path = Path(file)
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    return _declared(path.resolve(), path.stat().st_mtime_ns, name)


def model_file(source: str) -> list[Path]:
    """The file that `load_model` would run, if any."""
    return [Path(source.partition(".py")[0] + ".py")] if ".py:" in source or source.endswith(".py") else []


@cache  # the same object for the same file, so that it compiles once
def _declared(path: Path, modified: int, name: str) -> Model:
    spec = spec_from_file_location(f"spinplan_user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    defined = vars(module)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path.name}{where}: {type(error).__name__}: {error}") from error
    if not callable(defined.get(name)):
        models = [key for key, value in defined.items() if isinstance(value, Model)]
        raise InputError(f"Name a model in {path.name}, as in {path.name}:NAME. It has: {', '.join(models) or 'none'}.")
    return find_model(defined[name])
