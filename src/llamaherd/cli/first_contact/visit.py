"""Get to where OpenSSH logs in without asking, then check sudo and the system as preflight will."""

import itertools
from dataclasses import dataclass, field, replace
from importlib.metadata import version as installed_version

from llamaherd.cluster.preflight import access
from llamaherd.errors import Refusal
from llamaherd.remote.host import Become, Remote
from llamaherd.versions import version

from . import introduction
from .destination import Destination
from .questions import Questions


@dataclass(frozen=True)
class Visit:
    destination: Destination
    first_look: access.FirstLook
    sudo_asks: bool = False
    sudo_password: str | None = field(default=None, repr=False)  # None if there was nobody to ask


def remote(destination: Destination) -> Remote:
    return Remote(str(destination), destination.ssh)


def look(destination: Destination) -> access.FirstLook | access.Obstacle:
    try:
        return access.look(remote(destination), access.PYTHONS, version(installed_version("ansible-core")))
    except access.Obstacle as obstacle:
        return obstacle


def visit(destination: Destination, seen: access.FirstLook | access.Obstacle, questions: Questions) -> Visit:
    """Carry on from a first `look`, asking for whatever it lacked."""
    login_password = None
    if isinstance(seen, access.Obstacle) and seen.cause is access.Cause.UNKNOWN_HOST_KEY:
        introduction.trust_host_key(destination, questions)
        seen = look(destination)
    if isinstance(seen, access.Obstacle) and seen.cause is access.Cause.LOGIN_REFUSED:
        if not any(method in seen.said for method in ("password", "keyboard-interactive")):
            raise Refusal(f"it takes no passwords and none of your keys. Name a key with --key. ({seen.said})")
        login_password = introduction.install_key(destination, questions)
        seen = look(destination)
        if isinstance(seen, access.Obstacle) and seen.cause is access.Cause.LOGIN_REFUSED:
            raise Refusal("your key is installed but ssh cannot use it. If it has a passphrase, run ssh-add.")
    if isinstance(seen, access.Obstacle):
        raise seen
    return _with_sudo(Visit(destination, seen), login_password, questions)


def _with_sudo(found: Visit, login_password: str | None, questions: Questions) -> Visit:
    user = found.first_look["login"]["user"]
    host = replace(remote(found.destination), become=Become.sudo())
    if user == "root" or _sudo_works(host):
        return found
    typed = questions.passwords(f"sudo password of {user} on {found.destination}")
    for password in itertools.chain(filter(None, [login_password]), typed):
        if _sudo_works(replace(host, become=Become.sudo(password))):
            return replace(found, sudo_asks=True, sudo_password=password)
    if questions.can_ask:
        raise Refusal(f"sudo rejected the password of {user}.")
    return replace(found, sudo_asks=True)


def _sudo_works(host: Remote) -> bool:
    """False if all that it lacks is the right password."""
    try:
        access.check_become(host)
    except access.Obstacle as obstacle:
        if obstacle.cause not in (access.Cause.SUDO_ASKS, access.Cause.SUDO_REJECTED):
            raise
        return False
    return True
