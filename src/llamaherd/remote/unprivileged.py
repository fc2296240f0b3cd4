"""Run downloaded code on a host without root: compilers, pip and the converter, and llama.cpp itself."""

import subprocess
from collections.abc import Sequence

from llamaherd.node.service import BUILDER, USER

from .host import Remote

# Root must not write or follow a name inside a folder that it has handed over.
_PRELUDE = """
user=$1; shift; umask 022; cd /
as_user() { if [ "$user" ]; then /sbin/runuser -u "$user" -- "$@"; else "$@"; fi; }
hand_over() { mkdir -p "$1"; [ -z "$user" ] || [ "$(stat -c %U "$1")" = "$user" ] || chown -hR "$user:" "$1"; }
# Standard input closes when the control machine goes away, and then nobody wants this to go on.
exec 8<&0 < /dev/null
(cat; kill 0) <&8 > /dev/null 2>&1 &
# A host may be serving meanwhile. If memory runs out, this goes and the model stays.
echo 1000 > /proc/self/oom_score_adj
"""
# With the groups that a service's unit adds for a GPU.
_AS_SERVICE = """
user=$1; shift; cd /
if [ "$user" ]; then
  set -- /sbin/runuser -u "$user" -g "$user" $(getent group video render | sed 's/:.*//; s/^/-G /') -- "$@"
fi
"$@"
"""


def start_build(host: Remote, script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """The script gives folders to the build user with `hand_over`, and runs commands as that user with `as_user`.

    It ends when its standard input closes, so read its output to the end before calling `finish`.
    """
    user = BUILDER if host.has_own_users else ""
    return host.start(["setsid", "--wait", "nice", "sh", "-ec", _PRELUDE + script, "sh", user, *arguments])


def as_service(host: Remote, argv: Sequence[str]) -> list[str]:
    return ["sh", "-c", _AS_SERVICE, "sh", USER if host.has_own_users else "", *argv]
