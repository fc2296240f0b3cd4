"""Root file systems, bootstrapped from this machine's Debian mirror, so that no image registry is needed."""

import hashlib
import shlex
from pathlib import Path

from .machine import cache, install, lock, note, podman, run
from .spec import Image

_PACKAGES = (
    *("systemd", "systemd-sysv", "dbus", "openssh-server", "sudo", "ca-certificates"),
    *("python3", "python3-apt", "iproute2", "iputils-ping", "procps"),
)
_SETUP = (Path(__file__).parent / "image-setup.sh").read_text()


def name(image: Image) -> str:
    recipe = repr((_PACKAGES, _SETUP, image))
    return f"{image.suite}-{hashlib.sha256(recipe.encode()).hexdigest()[:10]}"


def archive(image: Image) -> Path:
    path = cache("images") / f"{name(image)}.tar"
    with lock(path.name):
        if not path.exists():
            _bootstrap(image, partial := path.with_suffix(".partial"))
            partial.rename(path)
    return path


def container_image(image: Image) -> str:
    tag = f"localhost/llamaherd-lab:{name(image)}"
    with lock(name(image)):
        if not podman("images", "--quiet", f"--filter=reference={tag}"):
            podman("import", archive(image), tag)
    return tag


def _bootstrap(image: Image, path: Path) -> None:
    install({"mmdebstrap": "mmdebstrap", "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring"})
    note(f"Making the image {name(image)}; this takes a minute or two, once")
    inherited = ("Acquire::Check-", "Acquire::http::", "Acquire::https::")
    run(
        "mmdebstrap",
        "--variant=apt",
        "--format=tar",
        "--dpkgopt=force-unsafe-io",
        *(f"--aptopt={line}" for line in run("apt-config", "dump").splitlines() if line.startswith(inherited)),
        f"--include={','.join(_PACKAGES + image.packages)}",
        *(f'--customize-hook=chroot "$1" sh -ec {shlex.quote(script)}' for script in (_SETUP, image.setup)),
        image.suite,
        path,
        *_mirror(),
    )


def _mirror() -> list[str]:
    """The Debian mirror that apt uses here. On another distribution there is none, and mmdebstrap picks its own."""
    return run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()[:1]
