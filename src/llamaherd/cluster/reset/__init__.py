"""Undo what llamaherd did to a host. It takes only a shell, so a host that is half set up can be reset too."""

from pathlib import Path

from llamaherd.node.probe.k3s import MARK
from llamaherd.remote import ownership
from llamaherd.remote.host import Remote

NOTICE = "notice: "

_PRELUDE = """
dry_run=$1 data=$2 mark=$3
found() { echo "$1"; [ -z "$dry_run" ]; }
"""


def undo_system(host: Remote, dry_run: bool) -> list[str]:
    """Returns what it found to remove, and lines that start with NOTICE."""
    parts = (Path(__file__).with_name(f"{name}.sh").read_text() for name in ("services", "k3s", "system"))
    return host.shell("\n".join([_PRELUDE, *parts]), "yes" * dry_run, host.data_dir, MARK).splitlines()


def empty_data_folder(host: Remote, with_batches: bool, dry_run: bool) -> list[str]:
    claims = (*ownership.DATA, *[ownership.BATCHES] * with_batches)
    return _empty(host, host.data_dir, ownership.ours(host, host.data_dir, *claims), ownership.DATA_FOLDERS, dry_run)


def empty_store(host: Remote, folder: str, dry_run: bool) -> list[str]:
    return _empty(host, folder, ownership.ours(host, folder, *ownership.STORE), ownership.STORE_FOLDERS, dry_run)


def _empty(host: Remote, folder: str, names: list[str], folders: tuple[str, ...], dry_run: bool) -> list[str]:
    if not dry_run:
        ownership.delete(host, folder, names, folders)
        host.shell('rmdir "$1" 2> /dev/null || :', folder)
    return [f"{folder}/{name}" for name in names if name != "lock"]  # this very run has made that
