"""`python -m rushlight`: the same as the `rushlight` command."""

import sys

from rushlight._tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
