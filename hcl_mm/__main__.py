"""``python -m hcl_mm`` is ``hcl-mm``."""

import sys

from hcl_mm.cli import main

if __name__ == '__main__':
    sys.exit(main())
