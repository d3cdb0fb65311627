"""``python -m wilks``."""

import sys

from wilks.cli import main

sys.exit(main())
