"""`python -m sitecascade`."""

import sys

from sitecascade.cli import main

if __name__ == "__main__":
    sys.exit(main())
