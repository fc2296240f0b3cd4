from dataclasses import replace

from support.faults import SOURCE
from support.stores import copy_shared_store

from llamaherd.lab import WARM, profile

SPEC = replace(profile("twins", WARM), prebuilt=True)
_USERS_FILES = """
mkdir -p /opt/ai; cd /opt/ai
for folder in llama.cpp python secrets services copies bin state; do mkdir $folder; echo mine > $folder/mine.json; done
find . -printf '%p %m %u:%g\\n' | sort > /root/before
"""


def prepare(lab):
    copy_shared_store(lab, "/srv/safety", SOURCE)
    for host in lab.addresses:
        lab.remote(host).shell(_USERS_FILES)
