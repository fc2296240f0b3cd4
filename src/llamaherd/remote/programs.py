"""Pack folders of llamaherd.node into single files for a host: llamaherd-node, llamaherd-job and the probe."""

import io
import json
import shlex
import zipfile
from pathlib import Path

from llamaherd.node.probe.facts import Probe

from .host import Remote

_NODE = Path(__file__).resolve().parents[1] / "node"
# The file has no name, so nothing is left behind however this ends.
_RUN_FROM_INPUT = """
import runpy, sys, tempfile
with tempfile.TemporaryFile() as archive:
    archive.write(sys.stdin.buffer.read())
    archive.flush()
    runpy.run_path(f"/proc/self/fd/{archive.fileno()}", run_name="__main__")
"""


def node_program(python: str) -> bytes:
    return _packed(python, "entry", "probe", "sensors")


def job_program(python: str) -> bytes:
    return _packed(python, "job.main", "job")


def probe(host: Remote, python: str, store_dir: str = "") -> Probe:
    """Describe a host on which nothing is installed."""
    program = _packed(python, "probe.host", "probe", "sensors")
    answer = host.run([python, "-ISc", _RUN_FROM_INPUT, host.data_dir, store_dir], program)
    facts: Probe = json.loads(answer.splitlines()[-1])  # a login script may print before it
    return facts


def _packed(python: str, main: str, *folders: str) -> bytes:
    """The same sources always give the same bytes, so an unchanged program is never copied again."""
    sources = sorted(file for folder in (".", *folders) for file in (_NODE / folder).glob("*.py"))
    files = {f"llamaherd/node/{file.relative_to(_NODE)}": file.read_bytes() for file in sources}
    files |= {"llamaherd/__init__.py": b"", "__main__.py": f"from llamaherd.node.{main} import main\nmain()\n".encode()}

    # A path with a space in it cannot stand in a #! line.
    program = io.BytesIO(f'#!/bin/sh\nexec {shlex.quote(python)} -IS "$0" "$@"\n'.encode())
    with zipfile.ZipFile(program, "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return program.getvalue()
