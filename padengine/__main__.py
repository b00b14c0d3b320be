"""`python -m padengine`."""

import sys

from padengine._cli import main

if __name__ == "__main__":
    sys.exit(main())
