"""One run at a time may change a cluster. The lock is on the controller, and goes with its run however that ends."""

import getpass
import json
import socket
import subprocess

from llamaherd.errors import Refusal

from . import ownership, trusted_folders
from .host import Remote
from .store import FORMAT

_TAKEN = "taken"
# For a control machine that has lost its power or its network.
_SILENCE_SECONDS = 60
# The second try is for a run that has only just ended.
_HOLD = f"""
umask 022; mkdir -p "$1"; cd "$1"; exec 9>> lock
if ! flock -n 9 && {{ [ "$(cat lock)" = "$2" ] || {{ sleep 2; ! flock -n 9; }}; }}; then
  echo "$(($(date +%s) - $(stat -c %Y lock))) $(cat lock)"; exit
fi
printf %s "$2" > lock; cd /; echo {_TAKEN}
while timeout {_SILENCE_SECONDS} sh -c 'read -r beat'; do :; done
"""
_BEAT = 'while echo; do for _ in $(seq 25); do kill -0 "$1" || exit; sleep 0.2; done; done'


def hold(controller: Remote, pid: int) -> None:
    """Take the lock for as long as this machine's process `pid` lives, unless it has the lock already."""
    trusted_folders.check(controller)
    ownership.refuse_strangers(controller, ownership.LOCK)
    run = {"format": FORMAT, "user": getpass.getuser(), "machine": socket.gethostname(), "pid": pid}
    holder = controller.uncompressed().start(["sh", "-ec", _HOLD, "sh", controller.data_dir, json.dumps(run)])
    assert holder.stdout
    answer = holder.stdout.readline().decode().strip()
    if answer == _TAKEN:
        quiet = subprocess.DEVNULL
        beat = ["sh", "-c", _BEAT, "sh", str(pid)]
        subprocess.Popen(beat, stdin=quiet, stdout=holder.stdin, stderr=quiet, start_new_session=True)
        return
    controller.finish(holder)
    seconds, __, record = answer.partition(" ")
    if (other := json.loads(record)) != run:
        raise Refusal(
            f"{controller.name}: another run is changing this cluster: process {other['pid']} of "
            f"{other['user']}@{other['machine']}, which began {seconds} s ago. Wait for it, or stop it."
        )
