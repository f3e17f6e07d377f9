"""The `spinplan` program, and `python -m spinplan`."""

import gc
import sys

from spinplan.cli import main

#: Importing and tracing make millions of objects that all stay in use. Python's 700 would search them again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run() -> None:
    """Run the command of this process, and end it."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()  # The last collections would only free memory that is about to go.
    sys.exit(status)


if __name__ == "__main__":
    run()
