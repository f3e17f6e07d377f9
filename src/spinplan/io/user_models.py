"""A user's model, from `file.py:function`."""

import sys
import traceback
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from spinplan.base.errors import InputError
from spinplan.declaration.model import Model
from spinplan.models import find_model


def load_model(source: str | Path | Model) -> Model:
    """A model that is given, or built in, or named as `file.py:function`. That file is run."""
    if not isinstance(source, str | Path):
        return find_model(source)
    source = str(source)
    path = model_file(source)
    if path is None:
        return find_model(source)
    name = "" if source.endswith(".py") else source.rpartition(":")[2]
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    return _declared(path.resolve(), path.stat().st_mtime_ns, name)


def model_file(source: object) -> Path | None:
    """The file that `load_model` would run, if any."""
    if not isinstance(source, str) or not (".py:" in source or source.endswith(".py")):
        return None
    return Path(source.rpartition(":")[0] if ".py:" in source else source)


@cache  # the same object for the same file, so that it compiles once
def _declared(path: Path, modified: int, name: str) -> Model:
    spec = spec_from_file_location(f"spinplan_user_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    defined = vars(module)
    try:
        exec(compile(path.read_bytes(), path, "exec"), defined)  # Importing would leave a __pycache__ beside it.
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path.name}{where}: {type(error).__name__}: {error}") from error
    if not callable(defined.get(name)):
        models = [key for key, value in defined.items() if isinstance(value, Model)]
        raise InputError(f"Name a model in {path.name}, as in {path.name}:NAME. It has: {', '.join(models) or 'none'}.")
    return find_model(defined[name])
