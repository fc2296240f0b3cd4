"""Run compile.sh on a node, follow its progress, and say why it failed."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from llamaherd.errors import HerdError
from llamaherd.remote import conda, unprivileged
from llamaherd.remote.host import Unreachable
from llamaherd.remote.transfer import File
from llamaherd.units import size_text

from . import schedule
from .node import Node
from .recipes import Component
from .toolchain import PREFIX

_SCRIPT = Path(__file__).with_name("compile.sh")
_FLAGS = Path(__file__).with_name("flags.cmake")
_STEP = re.compile(r"\[(\d+/\d+)\] ")
_TIME = re.compile(r"(\d+)m([\d.]+)s")
_KILLED = re.compile(r"Killed|signal 9|out of memory|memory exhausted|Cannot allocate memory|code=137")
_FIRST_ERROR = re.compile(r"\berror\b ?[:#]|CMake Error|No space left")
_SECONDS_BETWEEN_REPORTS = 3


class BuildFailed(HerdError):
    """A component did not compile."""


class OutOfMemory(BuildFailed):
    """The kernel killed a compiler."""


class Compiled(NamedTuple):
    file: File  # on the builder
    cpu_seconds: int


def compile_on(node: Node, component: Component, archive: str, report: Callable[[str], None]) -> Compiled:
    """Build `component` from the source `archive` on `node`."""
    toolchain = f"{node.work_dir}/{component.toolchain}"
    if component.packages:
        report(f"fetching tools to build {component.name}")
        target = conda.Target(node.remote, node.facts["arch"], node.facts["os"]["glibc"], node.conda_channel)
        try:
            conda.provide(target, component.packages, toolchain)
        except Unreachable:
            raise
        except HerdError as error:
            raise BuildFailed(str(error)) from None
    jobs = schedule.jobs(node, component)
    try:
        return _run(node, component, archive, toolchain, jobs, report)
    except OutOfMemory:
        if jobs == 1:
            raise
        report(f"out of memory with {jobs} jobs; going on with one")
        return _run(node, component, archive, toolchain, 1, report)


def _run(
    node: Node, component: Component, archive: str, toolchain: str, jobs: int, report: Callable[[str], None]
) -> Compiled:
    options = {"LLAMA_BUILD_COMMIT": component.revision[:9], "LLAMA_BUILD_NUMBER": "0"} | component.options
    arguments = [node.work_dir, component.key, component.configuration, archive, toolchain, str(jobs)]
    arguments += [component.kind.target, component.kind.files, _FLAGS.read_text()]
    arguments += [f"-D{name}={value.replace(PREFIX, toolchain)}" for name, value in options.items()]
    report(f"configuring {component.name}")
    process = unprivileged.start_build(node.remote, _SCRIPT.read_text(), *arguments)
    assert process.stdout
    lines, reported = [], 0.0
    for raw in process.stdout:
        lines.append(raw.decode(errors="replace").rstrip())
        if (step := _STEP.match(lines[-1])) and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
            report(f"compiling {component.name} {step[1]}")
            reported = time.monotonic()
    try:
        node.remote.finish(process)
    except Unreachable:
        raise
    except HerdError as error:
        log = f"{node.root}/{component.name}.log"
        node.remote.write(log, "\n".join([f"Built in {node.work_dir}", *lines]).encode())
        raise explain(node, component, lines or [str(error)], log) from None
    size, sha256, __ = lines[-1].split()
    cpu_seconds = sum(60 * int(minutes) + float(seconds) for minutes, seconds in _TIME.findall(lines[-2]))
    return Compiled(File(node.remote, f"{node.work_dir}/{component.key}.tar", int(size), sha256), round(cpu_seconds))


def explain(node: Node, component: Component, lines: list[str], log: str) -> BuildFailed:
    messages = [line for line in lines if line and not _STEP.match(line) and not line.startswith("-- ")]
    if any(map(_KILLED.search, messages)):
        return OutOfMemory(
            f"{node.name}: ran out of memory compiling {component.name}. One compiler needs up to "
            f"{size_text(component.kind.job_memory)}, and {size_text(node.facts['memory']['available'])} was free. "
            "Stop other programs or add swap, then run again; the build resumes."
        )
    first = next((index for index, line in enumerate(messages) if _FIRST_ERROR.search(line)), max(0, len(messages) - 4))
    excerpt = "\n".join(f"  {line[:300]}" for line in messages[first : first + 4])
    return BuildFailed(f"{node.name}: {component.name} did not compile; the whole output is in {log}.\n{excerpt}")
