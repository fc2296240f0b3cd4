"""A stand-in for Ubuntu 18.04: Debian 11, with that release's versions of the tools in place of its own."""

import platform

from llamaherd.lab import WARM, Host, Image, Spec
from llamaherd.remote import conda

SPEC = Spec(
    [
        Host("node1", ["controller", "nodes"], WARM),
        Host("old", image=Image("bullseye", ("python3-venv",)), variables={"llama_cpp_worker_only": True}),
    ]
)

_MAKE_THEM_THE_DEFAULT = """
rm /usr/bin/python3*
ln -s /opt/old/bin/python3.6 /usr/bin/python3
ln -s /opt/old/bin/cmake /usr/local/bin/cmake
for name in gcc cc g++ c++; do ln -s /opt/old/bin/*-conda-linux-gnu-$name /usr/local/bin/$name; done
"""


def prepare(lab):
    host, arch = lab.remote("old"), platform.machine()
    if host.shell("[ ! -e /usr/local/bin/c++ ] || echo prepared"):
        return
    tools = ["python=3.6", "cmake=3.10", f"gxx_impl_{conda.SUBDIRS[arch]}=7"]
    conda.provide(conda.Target(host, arch, "2.27", "conda-forge"), tools, "/opt/old")
    host.shell(_MAKE_THEM_THE_DEFAULT)
