"""The `spinplan` command. A verb's module loads only when it runs, which keeps `--help` quick."""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter
from platformdirs import user_cache_path

from spinplan import __version__
from spinplan.base.errors import InputError
from spinplan.cli.console import complain, running

VERBS = {
    "design": "Choose the scan that measures a parameter best.",
    "evaluate": "Score a scan by the Cramér-Rao bound and by the real fitter.",
    "simulate": "Scan a digital phantom.",
    "fit": "Turn images into maps with error bars.",
    "compare": "Score maps against a reference, one another, or concentrations.",
    "export": "Write a plan's schedule for the scanner.",
    "inspect": "Show what is recognised in scanner files.",
    "recon": "Reconstruct Cartesian k-space by SENSE.",
    "batch": "Fit every subject of a BIDS study.",
    "app": "Plan scans and look through maps in a local page.",
    "models": "List the signal models.",
    "reproduce": "Reproduce the two papers that spinplan implements.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status: 2 for bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    app = App(
        name="spinplan",
        help="Design a quantitative MRI scan, then turn it into maps with error bars.",
        version=__version__,
        default_parameter=Parameter(negative=(), show_default=False),
        help_format="plaintext",
        result_action="return_value",
    )
    for order, (verb, summary) in enumerate(VERBS.items()):
        app.command(f"spinplan.cli.{verb}:{verb}", name=verb, help=summary, sort_key=order)
    _keep_compiled_code()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A legacy code page lacks characters such as − and ρ.
            stream.reconfigure(errors="replace")
    try:
        with running(arguments):
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except (InputError, CycloptsError) as error:
        complain(str(error))
        return 2
    except MemoryError:
        complain("There is not enough memory for this job.")
        return 1
    except KeyboardInterrupt:
        return 130


def _keep_compiled_code() -> None:
    """Have JAX store what it compiles in the user's cache folder, unless the user has chosen otherwise."""
    try:
        folder = user_cache_path("spinplan") / "jax"
        if not folder.is_absolute():  # There is no home folder.
            return
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError, RuntimeError, KeyError:
        return
    if os.access(folder, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
