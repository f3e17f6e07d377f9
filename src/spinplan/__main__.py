"""`python -m spinplan`."""

import sys

from spinplan.cli import main

if __name__ == "__main__":
    sys.exit(main())
