from support.stores import copy_shared_store

from llamaherd.lab import WARM, profile

SPEC = profile("twins", WARM)


def prepare(lab):
    copy_shared_store(lab, "/srv/upgrade")
