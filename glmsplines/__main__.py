"""Run the command line as ``python -m glmsplines``."""

import sys

from glmsplines.cli import main

sys.exit(main())
