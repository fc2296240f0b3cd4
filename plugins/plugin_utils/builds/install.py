"""Versioned installs on a node: assembled aside, and made current in one step."""

import json
from typing import Any

from ..store import Store
from .node import Node
from .workshop import Artifact

# Components stay unpacked under parts/, and installs are hard links to them, so an update moves only what changed.
_UNPACK = """
umask 022; rm -rf "$1.new"; mkdir "$1.new"
tar -xf "$1.tar" -C "$1.new" --no-same-owner; sync -f "$1.new"; mv "$1.new" "$1"; rm "$1.tar"
"""
_ASSEMBLE = """
umask 022; cd "$1"; shift; rm -rf staged; mkdir staged
for part; do cp -alf "parts/$part/." staged; done
"""
_ACTIVATE = """
umask 022; cd "$1"; id=$2; shift 2
cat > staged/engine.json; sync -f staged
if [ -d "$id" ]; then mv staged/engine.json "$id"; rm -rf staged; else mv staged "$id"; fi
if [ "$(readlink current)" != "$id" ]; then
    [ ! -L current ] || ln -sfn "$(readlink current)" previous
    ln -sfn "$id" next; mv -T next current
fi
for manifest in */engine.json; do
    old=${manifest%/*}
    case $old in current | previous | "$id" | "$(readlink previous)") continue ;; esac
    grep -qsF "/llama.cpp/$old/" ../committed.json ../services/*.json ||
        grep -qsF "$(pwd -P)/$old/" /proc/[0-9]*/maps || rm -rf "$old"
done
for part in parts/*; do
    case " $* " in *" ${part#parts/} "*) ;; *) rm -rf "$part" ;; esac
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


def activate(node: Node, engine: dict[str, Any], artifacts: list[Artifact]) -> None:
    """Make the staged install current. The one before it stays, as does any that a service names or a process runs."""
    manifest = json.dumps(engine, indent=1).encode()
    node.remote.shell(_ACTIVATE, node.root, engine["id"], *map(_part, artifacts), stdin=manifest)


def _part(artifact: Artifact) -> str:
    return artifact.name.removeprefix("builds/").removesuffix(".tar")
