"""llama.cpp's web chat: built once on the control machine, kept in the store, and unpacked for the gateway."""

import contextlib
import gzip
import io
import os
import pwd
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llamaherd.errors import HerdError
from llamaherd.llama_cpp.source import PINNED_REVISION, Source
from llamaherd.remote import conda
from llamaherd.remote.host import CONTROL_MACHINE, Remote
from llamaherd.remote.store import Store
from llamaherd.remote.transfer import File, local_file

# Always the pinned one, whatever the nodes build: the gateway answers the questions that this one asks.
_NAME = f"web-chat/{PINNED_REVISION[:12]}"
_NODE = "nodejs=24"
_STEP_SECONDS = 1800
# If memory runs out, Linux is to end this and not a model that the same machine serves.
_EXPENDABLE = '[ ! -e /proc/$$/oom_score_adj ] || echo 1000 > /proc/$$/oom_score_adj; exec nice "$@"'

_UNPACK = """
umask 022; rm -rf "$2" "$2.part"; mkdir -p "$2.part"
tar -xf "$1" --no-same-owner -C "$2.part"; sync -f "$2.part"; mv "$2.part" "$2"
"""


def folder(data_dir: str) -> str:
    return f"{data_dir}/{_NAME}"


def installed(controller: Remote) -> dict[str, int]:
    """The size of each file in `folder`, by its path there. All are compressed with gzip."""
    listing = controller.shell('[ ! -d "$1" ] || find "$1" -type f -printf "%s %P\\n"', folder(controller.data_dir))
    return dict(sorted((path, int(size)) for size, path in (line.split(" ", 1) for line in listing.splitlines())))


def install(store: Store, conda_channel: str, progress: Callable[[str], None]) -> None:
    archive = f"{_NAME}.tar"
    if not store.host.exists(store.path(archive)):
        progress("building the web chat, once; the models are being served")
        with conda.borrowed([_NODE], conda_channel) as scratch:
            store.add(_pack(_build(store, scratch), scratch / "web-chat.tar"), archive)
    store.host.shell(_UNPACK, store.path(archive), folder(store.host.data_dir))


def _build(store: Store, scratch: Path) -> Path:
    """`scratch` has Node. Its packages are pinned by llama.cpp's lock file, and none of them runs a script."""
    source = store.host.uncompressed().run(["cat", store.path(Source().stored(store).name)])
    CONTROL_MACHINE.run(["tar", "-xzf", "-", "--no-same-owner", "-C", str(scratch), "ui"], source)
    app = scratch / "ui" / "apps" / "chat"
    environment, identity = dict(os.environ), _without_root(scratch)
    environment |= {"HOME": str(scratch / "ui")} if identity else {}
    environment |= {
        "PATH": f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "npm_config_cache": str(scratch / "ui" / "npm-cache"),
    }
    for step in (["npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit"], ["npm", "run", "build"]):
        try:
            subprocess.run(
                ["sh", "-c", _EXPENDABLE, "sh", *step],
                cwd=app,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_STEP_SECONDS,
                check=True,
                **identity,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            last_lines = (error.stderr or b"").decode(errors="replace").strip().splitlines()[-6:]
            raise HerdError("\n".join([f"`{' '.join(step)}` failed on the control machine.", *last_lines])) from None
    return app / "dist"


def _without_root(scratch: Path) -> dict[str, Any]:
    """Under sudo, npm's packages run as nobody, with root's settings for npm."""
    if os.geteuid():
        return {}
    nobody, home = pwd.getpwnam("nobody"), scratch / "ui"
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(Path.home() / ".npmrc", home / ".npmrc")
    home.chmod(0o700)
    subprocess.run(["chown", "-hR", str(nobody.pw_uid), home], check=True)
    scratch.chmod(0o755)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _pack(site: Path, packed: Path) -> File:
    with tarfile.open(packed, "w") as archive:
        for file in sorted(site.rglob("*")):
            if file.is_file() and not file.is_symlink() and file.suffix != ".map":
                content = gzip.compress(file.read_bytes(), mtime=0)
                member = tarfile.TarInfo(file.relative_to(site).as_posix())
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return local_file(packed)
