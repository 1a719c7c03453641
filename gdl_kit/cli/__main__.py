"""`python -m gdl_kit.cli` is the `gdl-kit` command."""

import sys

from gdl_kit.cli import main

sys.exit(main())
