"""What a build needs to know about one node."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self, cast

from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.records import EngineRecord
from llamaherd.node.service import parsed
from llamaherd.remote.host import Remote

from .backends import Backends, Device

_SURVEY = """
echo "c++ $(c++ -dumpversion 2> /dev/null)"
echo "cmake $(cmake --version 2> /dev/null | awk 'NR == 1 {print $3}')"
echo "ninja $(ninja --version 2> /dev/null)"
echo compilers /usr/bin/g++-[0-9]*
echo started $(ls "$1/work/started" 2> /dev/null)
echo unpacked $(ls "$1/parts" 2> /dev/null)
echo work $(du -sk "$1/work" 2> /dev/null | cut -f 1)
[ ! -e "$1/current/engine.json" ] || cat "$1/current/engine.json"
"""


@dataclass(frozen=True)
class Survey:
    """Taken afresh, because the probe ran before the build tools were installed."""

    compiler: int = 0  # the major version of c++; 0 if there is none
    cmake: tuple[int, ...] = ()
    ninja: bool = False
    gcc_versions: tuple[int, ...] = ()  # every g++-N
    started: tuple[str, ...] = ()  # the keys of builds that were interrupted here
    unpacked: tuple[str, ...] = ()  # the keys of the components that it has
    work_bytes: int = 0  # what interrupted or failed builds have left
    engine: EngineRecord = field(default_factory=EngineRecord)  # of the current install

    @classmethod
    def take(cls, remote: Remote) -> Self:
        *lines, engine = remote.shell(_SURVEY, engine_root(remote)).split("\n", 7)
        compiler, cmake, ninja, compilers, started, parts, work = (line.split()[1:] for line in lines)
        return cls(
            compiler=int(compiler[0].split(".")[0]) if compiler else 0,
            cmake=tuple(map(int, cmake[0].split(".")[:2])) if cmake else (),
            ninja=bool(ninja),
            gcc_versions=tuple(int(n) for path in compilers if (n := path.removeprefix("/usr/bin/g++-")).isdigit()),
            started=tuple(started),
            unpacked=tuple(part.rpartition("-")[0] for part in parts if "." not in part),
            work_bytes=1024 * int(work[0]) if work else 0,
            engine=cast(EngineRecord, parsed(engine)),
        )


@dataclass(frozen=True)
class Node:
    remote: Remote
    facts: HostFacts
    survey: Survey
    head: bool = True  # it gets the server as well as the worker
    cmake_options: dict[str, dict[str, str]] = field(default_factory=dict)  # the user's, by component
    mount_dir: str | None = None
    conda_channel: str = "conda-forge"
    failed_cpu_builds: int = 0  # each gives way to a plainer one

    @property
    def name(self) -> str:
        return self.remote.name

    @property
    def root(self) -> str:
        return engine_root(self.remote)

    @property
    def work_dir(self) -> str:
        return f"{self.root}/work"

    @property
    def backends(self) -> Backends:
        return Backends.from_dict(self.facts["backends"])

    def without(self, backend: str, gpus: Collection[Device] | None = None) -> Self:
        """As if `backend` had never been a choice for these GPUs, or for any."""
        devices = [
            replace(gpu, backends=[it for it in gpu.backends if it != backend]) if gpus is None or gpu in gpus else gpu
            for gpu in self.backends.devices
        ]
        return replace(self, facts={**self.facts, "backends": replace(self.backends, devices=devices).to_dict()})


def engine_root(remote: Remote) -> str:
    return f"{remote.data_dir}/llama.cpp"
