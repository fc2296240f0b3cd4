"""Stop the services of a host that was deleted from the inventory, and take the API key off it."""

from collections.abc import Collection

from llamaherd.cluster.preflight.access import ANSWER_SECONDS
from llamaherd.node.probe.facts import HostFacts
from llamaherd.remote import trusted_folders
from llamaherd.remote.host import Remote

_IDENTITY = "cat /proc/sys/kernel/random/boot_id /proc/sys/kernel/hostname"
# By now it may belong to another cluster, whose key and services stay.
_DROP_KEY = """
cd "$1" 2> /dev/null || exit 0
shift
if cmp -s - secrets/api_key; then rm secrets/api_key; fi
for address; do grep -lsF "\\"$address\\"" committed.json || :; done
"""


def withdraw(host: Remote, staying: Collection[HostFacts], api_key: str) -> bool:
    """False if it is one of the `staying` hosts under another name."""
    identity = host.shell(_IDENTITY, timeout=ANSWER_SECONDS).split()[-2:]
    if any(facts["probed"] and [facts["machine"]["boot_id"], facts["hostname"]] == identity for facts in staying):
        return False
    trusted_folders.check(host)
    if host.shell(_DROP_KEY, host.data_dir, *(facts["address"] for facts in staying), stdin=f"{api_key}\n".encode()):
        host.node("stop", runtime="systemd", check=False)
    return True
