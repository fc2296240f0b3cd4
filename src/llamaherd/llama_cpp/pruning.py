"""Keep a node's work folder and the store's builds from growing."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from pathlib import PurePosixPath

from llamaherd.remote import ownership
from llamaherd.remote.store import Store

from .node import Node
from .recipes import Component

_KEEP_ONLY = """
cd "$1" 2> /dev/null || exit 0
shift
# The compilers of an interrupted run may still be finishing.
exec 9> lock; flock 9
for file in * started/*; do
    case " lock flags.cmake started $* " in *" ${file%%.*} "* | *" $file "*) ;; *) rm -rf "$file" ;; esac
done
"""
_DESCRIBE = r"""cd "$1"; shift; find "$@" -maxdepth 0 -type f -printf '%T@ %s %p\n'"""


def prune_work(node: Node, wanted: Iterable[Component]) -> None:
    """Remove what earlier runs left of builds that are no longer wanted."""
    node.remote.shell(_KEEP_ONLY, node.work_dir, *(name for it in wanted for name in _work_files(it)))


def _work_files(component: Component) -> list[str]:
    return [component.configuration, component.key, f"started/{component.key}", component.source, component.toolchain]


def prune_store(store: Store, in_use: Collection[str], cap: float) -> None:
    """Keep `cap` bytes beside what is `in_use`: the keys of components, and the name of the source."""
    if not (archives := ownership.ours(store.host, store.folder, ownership.ARCHIVES)):
        return
    rows = (line.split(" ", 2) for line in store.host.shell(_DESCRIBE, store.folder, *archives).splitlines())
    sizes = {name: int(size) for __, size, name in sorted(rows, key=lambda row: -float(row[0]))}
    used = [name for name in sizes if name in in_use or PurePosixPath(name).name.rpartition("-")[0] in in_use]
    spare = [name for name in sizes if name not in used]
    surplus = [
        name for name, total in zip(spare, accumulate(map(sizes.__getitem__, spare)), strict=True) if total > cap
    ]
    if used:
        store.host.run(["touch", "-c", *map(store.path, used)])
    if surplus:
        records = ownership.ours(store.host, store.folder, ownership.ARCHIVE_RECORDS)
        outdated = [name for name in records if (store.read(name) or {}).get("name") in surplus]
        ownership.delete(store.host, store.folder, [*outdated, *surplus])
