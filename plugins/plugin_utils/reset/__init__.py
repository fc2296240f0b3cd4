"""Undo what llamaherd did to a host. It takes only a shell, so a host that is half set up can be reset too."""

from collections.abc import Sequence
from pathlib import Path

from ...module_utils.probe.k3s import MARK
from ..remote import Remote

# By name or pattern, because the user may have chosen a folder that holds other things too.
DATA = (
    *("bin/llamaherd-node", "bin/llamaherd-job", "services", "committed.json", "lease", "apply.lock", "run"),
    *("secrets", "state", "llama.cpp", "python", "copies", "converter", "conversions", "job", "mpi"),
    *("power", "gateway.cfg*", "gateway.service", "gateway-models.json", "web-chat"),
)
NOTICE = "notice: "
RESULTS = ("batches",)
_SHORT, _LONG = "[0-9a-f]" * 12, "[0-9a-f]" * 16
STORE = (
    *(f"models/{_LONG}", f"models/{_LONG}.json", f"downloads/{_SHORT}", f"k3s/{_LONG}", f"web-chat/{_SHORT}.tar*"),
    *(f"builds/*-{_SHORT}.json", f"builds/*-{_SHORT}-{_SHORT}.tar*"),
    *(f"sources/{_SHORT}.json", f"sources/llama.cpp-{_SHORT}.tar.gz*"),
)

_PRELUDE = """
dry_run=$1 data=$2 mark=$3; shift 3
found() { echo "$1"; [ -z "$dry_run" ]; }
"""
_REMOVE = """
cd "$data" 2> /dev/null || exit 0
for name in $*; do
    if [ -e "$name" ] && found "$data/$name"; then rm -rf --one-file-system "$name"; fi
done
[ "$dry_run" ] || { rm -f lock; rmdir bin models downloads k3s web-chat builds sources "$data" 2> /dev/null || :; }
"""


def undo_system(host: Remote, dry_run: bool) -> list[str]:
    """Returns what it found to remove, and lines that start with NOTICE."""
    parts = (Path(__file__).with_name(f"{name}.sh").read_text() for name in ("services", "k3s", "system"))
    return _run(host, "\n".join(parts), host.data_dir, dry_run)


def empty_folder(host: Remote, folder: str, names: Sequence[str], dry_run: bool) -> list[str]:
    return _run(host, _REMOVE, folder, dry_run, *names)


def _run(host: Remote, script: str, folder: str, dry_run: bool, *names: str) -> list[str]:
    return host.shell(_PRELUDE + script, "yes" * dry_run, folder, MARK, *names).splitlines()
