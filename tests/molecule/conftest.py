import os
import subprocess
import sys

import pytest
from support.serving import json_of

from llamaherd.lab import Lab


@pytest.fixture(scope="session")
def lab():
    return Lab(os.environ["LLAMAHERD_LAB"])


@pytest.fixture(scope="session")
def llamaherd(lab):
    """Runs a verb on the scenario's cluster, as a user would."""

    def run(*arguments):
        command = [sys.executable, "-m", "llamaherd", *arguments, "-i", lab.folder]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    return run


@pytest.fixture(scope="session")
def site(lab):
    """Runs plain ansible-playbook on the scenario's cluster, and returns what it printed."""

    def run(*arguments):
        command = ["ansible-playbook", "-i", lab.folder, "llamaherd.cluster.site", *arguments]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def look(llamaherd):
    """What `status --json` says now."""
    return lambda: json_of(llamaherd("status", "--json"))
