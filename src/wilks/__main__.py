"""``python -m wilks``."""

import sys

from wilks.cli import run

sys.exit(run())
