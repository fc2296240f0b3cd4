"""Versioned installs on a node: assembled aside, and made current in one step."""

from llamaherd.node.records import EngineRecord
from llamaherd.remote import ownership
from llamaherd.remote.store import Records, Store

from .build_queue import Artifact
from .node import Node

# Components stay unpacked under parts/, and installs are hard links to them, so an update moves only what changed.
_UNPACK = """
umask 022; rm -rf "$1.new"; mkdir "$1.new"
tar -xf "$1.tar" -C "$1.new" --no-same-owner --no-same-permissions; sync -f "$1.new"; mv "$1.new" "$1"; rm "$1.tar"
"""
_ASSEMBLE = """
umask 022; cd "$1"; shift; rm -rf staged; mkdir staged
for part; do cp -alf "parts/$part/." staged; done
"""
_ACTIVATE = """
umask 022; cd "$1"; id=$2; shift 2; sync -f staged
if [ -d "$id" ]; then mv staged/engine.json "$id"; rm -rf staged; else mv staged "$id"; fi
if [ "$(readlink current)" != "$id" ]; then
    [ ! -L current ] || ln -sfn "$(readlink current)" previous
    ln -sfn "$id" next; mv -T next current
fi
for install; do
    old=${install##*/}
    case $old in "$id" | "$(readlink previous)") continue ;; esac
    grep -qsF "/llama.cpp/$old/" ../committed.json ../services/*.json ||
        grep -qsF "$(pwd -P)/$old/" /proc/[0-9]*/maps || rm -rf "$old"
done
"""


def stage(node: Node, store: Store, artifacts: list[Artifact]) -> str:
    """Assemble an install that nothing uses yet, and return its folder."""
    present = node.remote.shell('[ ! -d "$1" ] || ls "$1"', f"{node.root}/parts").split()
    for artifact in artifacts:
        if _part(artifact) not in present:
            folder = f"{node.root}/parts/{_part(artifact)}"
            store.deliver(artifact.name, artifact.size, artifact.sha256, node.remote, f"{folder}.tar", node.mount_dir)
            node.remote.shell(_UNPACK, folder)
    node.remote.shell(_ASSEMBLE, node.root, *map(_part, artifacts))
    return f"{node.root}/staged"


def activate(node: Node, engine: EngineRecord, artifacts: list[Artifact]) -> None:
    """Make the staged install current. The one before it stays, as does any that a service names or a process runs."""
    host, needed = node.remote, {f"llama.cpp/parts/{_part(artifact)}" for artifact in artifacts}
    Records(host, node.root).write("staged/engine.json", engine)
    host.shell(_ACTIVATE, node.root, engine["id"], *ownership.ours(host, host.data_dir, ownership.INSTALLS))
    parts = ownership.ours(host, host.data_dir, ownership.PARTS)
    ownership.delete(host, host.data_dir, [part for part in parts if part not in needed])


def _part(artifact: Artifact) -> str:
    return artifact.name.removeprefix("builds/").removesuffix(".tar")
