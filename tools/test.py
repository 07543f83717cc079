"""The same as ``hcl-mm test``, with MMPretrain's flags."""

import sys

from hcl_mm.cli import main

if __name__ == '__main__':
    sys.exit(main(['test', *sys.argv[1:]]))
