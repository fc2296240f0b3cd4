"""Pack folders of module_utils into single files: llamaherd-node, and llamaherd-job."""

import io
import shlex
import zipfile
from pathlib import Path

_SOURCES = Path(__file__).resolve().parents[1] / "module_utils"


def node_program(python: str) -> bytes:
    return packed(python, "node.entry", ["node", "probe", "sensors"])


def packed(python: str, main: str, folders: list[str]) -> bytes:
    """The same sources always give the same bytes, so an unchanged program is never copied again."""
    sources = sorted(file for folder in folders for file in _SOURCES.glob(f"{folder}/*.py"))
    files = {f"llamaherd/{file.relative_to(_SOURCES)}": file.read_bytes() for file in sources}
    files |= {"llamaherd/__init__.py": b"", "__main__.py": f"from llamaherd.{main} import main\nmain()\n".encode()}
    # A path with a space in it cannot stand in a #! line.
    program = io.BytesIO(f'#!/bin/sh\nexec {shlex.quote(python)} -IS "$0" "$@"\n'.encode())
    with zipfile.ZipFile(program, "a") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return program.getvalue()
