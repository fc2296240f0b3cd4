from dataclasses import replace

from support.faults import SOURCE, STORE

from llamaherd.lab import WARM, Spec, profile

SPEC = Spec([replace(host, memory_mib=2048) for host in profile("twins", WARM).hosts], prebuilt=True)

# The tests delete the store, so they get one of their own, with what they need from the shared one.
_COPY_STORE = """
mkdir -p "$1/models"; cd /srv/llamaherd
tar -c --exclude=./models --exclude=./k3s --exclude='cuda-*' --exclude='vulkan-*' . | tar -x -C "$1"
for record in $(grep -lsF "\\"$2\\"" models/*.json); do
  cp -a "$record" $(grep -o 'models/[0-9a-f]*' "$record" | sort -u) "$1/models"
done
"""


def prepare(lab):
    lab.remote("controller").shell(_COPY_STORE, STORE, SOURCE)
