"""A clone and the built collection carry the package `llamaherd` in src/. A wheel has installed it already."""

import sys
from pathlib import Path

_SOURCE = Path(__file__).resolve().parents[1] / "src"
if (_SOURCE / "llamaherd").is_dir():
    sys.path.insert(0, str(_SOURCE))
