"""The first look at a host, with a shell alone: can we log in, can we be root, and is there a Python for Ansible?"""

from enum import Enum
from typing import TypedDict

from llamaherd.errors import HerdError, Refusal
from llamaherd.node.probe.facts import Login, Os
from llamaherd.node.probe.system import parse_os
from llamaherd.remote.host import Remote, Unreachable

ANSWER_SECONDS = 60
PYTHONS = ["/usr/bin/python3", "python3", *(f"python3.{minor}" for minor in range(15, 7, -1))]
# A login script may print before the mark.
MARK = "llamaherd-first-look"
FIRST_LOOK = f"""
oldest=$1; shift
for python; do
  found=$("$python" -Sc "import sys; sys.version_info >= (3, $oldest) and print(sys.executable)" 2>/dev/null) || true
  [ -z "$found" ] || break
done
printf '%s\\n' {MARK} "$found" "$(uname -n)" "$(id -un)" "$(id -g)" "$SSH_CONNECTION" \
  "$(getconf GNU_LIBC_VERSION 2>/dev/null)" "$(getconf LONG_BIT 2>/dev/null)"
cat /etc/os-release 2>/dev/null || echo "PRETTY_NAME=$(uname -s)"
"""


class Cause(Enum):
    """A phrase that ssh or sudo prints, and what it means for the user."""

    CHANGED_HOST_KEY = (
        "HAS CHANGED",
        "its host key has changed, or another machine has its address. If you reinstalled it, run ssh-keygen -R on it.",
    )
    UNKNOWN_HOST_KEY = (
        "Host key verification failed",
        "its host key is not known yet. Log in once with ssh, and check the fingerprint.",
    )
    LOGIN_REFUSED = (
        "Permission denied (",
        "it refused the login. Check the user, and install your key with ssh-copy-id.",
    )
    UNKNOWN_NAME = "Could not resolve", "its name does not resolve. Correct it, or give its address."
    NO_SSHD = "Connection refused", "nothing listens on its SSH port. Start sshd there, or correct the port."
    SUDO_REJECTED = "incorrect password", "sudo rejected the password. Check -K or ansible_become_password."
    SU_REJECTED = "Authentication failure", "su rejected the password. Check -K or ansible_become_password."
    SUDO_ASKS = "password is required", "sudo needs a password. Pass -K, or set llamaherd_ask_become_pass: true."
    NO_SUDO = "not found", "sudo is not installed. Install it, log in as root, or set another become_method."


_TURNED_AWAY = (Cause.CHANGED_HOST_KEY, Cause.UNKNOWN_HOST_KEY, Cause.LOGIN_REFUSED)


class Obstacle(Refusal):
    def __init__(self, host: Remote, error: Exception, otherwise: str) -> None:
        output = str(error).removeprefix(f"{host.name}: ")
        self.cause = next((cause for cause in Cause if cause.value[0] in output), None)
        self.said = output.splitlines()[-1].strip()
        super().__init__(f"{self.cause.value[1] if self.cause else otherwise} ({self.said})")


class Silence(Obstacle):
    """What a host that is switched off looks like."""


class FirstLook(TypedDict):
    hostname: str
    python: str  # empty if none is new enough
    login: Login
    os: Os
    ssh_client: str  # the two ends of the SSH connection as the host sees them; empty for this machine
    ssh_address: str


def look(host: Remote, pythons: list[str], ansible_core: tuple[int, ...]) -> FirstLook:
    oldest_minor = "8" if ansible_core < (2, 20) else "9"
    try:
        return _parse(host.shell(FIRST_LOOK, oldest_minor, *pythons, timeout=ANSWER_SECONDS))
    except Unreachable as error:
        turned_away = any(cause.value[0] in str(error) for cause in _TURNED_AWAY)
        kind = Obstacle if turned_away else Silence
        raise kind(host, error, "it does not answer. Check that it is on, and its address.") from None
    except HerdError as error:
        raise Obstacle(host, error, "the login runs no commands. Log in with ssh to see why.") from None


def check_become(host: Remote) -> bool:
    """Whether its commands run as root."""
    try:
        return host.run(["id", "-u"], timeout=ANSWER_SECONDS).split()[-1] == b"0"
    except (HerdError, OSError) as error:
        raise Obstacle(host, error, "sudo does not work. Put the user in the group sudo, or log in as root.") from None


def _parse(output: str) -> FirstLook:
    __, mark, answer = output.partition(f"{MARK}\n")
    if not mark:
        raise HerdError(output.strip() or "no output")
    python, hostname, user, gid, connection, glibc, bits, os_release = answer.split("\n", 7)
    client, __, server, __ = connection.split() or ["", "", "", ""]
    return {
        "hostname": hostname,
        "python": python,
        "login": {"user": user, "gid": int(gid)},
        "os": parse_os(os_release, glibc, bits),
        "ssh_client": client,
        "ssh_address": server,
    }
