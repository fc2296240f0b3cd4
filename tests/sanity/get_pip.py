"""Gives ansible-test's environments their pinned pip from pip's own index, so that no other site must be reachable."""

import subprocess
import sys

pinned = [argument for argument in sys.argv[1:] if "==" in argument]
subprocess.run([sys.executable, "-m", "ensurepip"], check=True)
subprocess.run([sys.executable, "-m", "pip", "install", *pinned], check=True)
