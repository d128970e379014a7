"""The benchmarks are not installed, so they are imported from the source folder."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
