from dataclasses import replace

from support.faults import SOURCE, STORE
from support.stores import copy_shared_store

from llamaherd.lab import WARM, Spec, profile

SPEC = Spec([replace(host, memory_mib=2048) for host in profile("twins", WARM).hosts], prebuilt=True)


def prepare(lab):
    copy_shared_store(lab, STORE, SOURCE)
