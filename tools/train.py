"""The same as ``hcl-mm train --verbose``, with MMPretrain's flags."""

import sys

from hcl_mm.cli import main

if __name__ == '__main__':
    sys.exit(main(['train', '--verbose', *sys.argv[1:]]))
