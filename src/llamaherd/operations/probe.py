"""Look at one host. Trouble becomes a result and not a failure, so that preflight can report every host's at once."""

from dataclasses import replace
from typing import TypedDict

from llamaherd.cluster.play import Play, Result
from llamaherd.cluster.preflight import access
from llamaherd.errors import HerdError, Refusal
from llamaherd.node.probe.facts import Probe
from llamaherd.remote import conda, ownership, programs, trusted_folders
from llamaherd.remote.host import Remote
from llamaherd.versions import version

_PRIVATE_PYTHON = "python=3.12"
_SURVEY = 'uname -m; getconf GNU_LIBC_VERSION; [ ! -x "$1" ] || echo present'


class Visit(TypedDict):
    first_look: access.FirstLook | None
    probe: Probe | None
    problem: str
    answers: bool
    needs_python: bool


def probe(play: Play, ansible_core: str, python: str = "auto") -> Result:
    visit = Visit(first_look=None, probe=None, problem="", answers=True, needs_python=False)
    play, invalid = replace(play, forgives=True), play.variables(play.host)["invalid"]
    if "ansible_connection" in invalid:
        return dict(visit)
    host = play.remote(play.host)
    store_dir = play.setting("llamaherd_store_dir") if play.group("controller")[:1] == [host.name] else ""

    def look(pythons: list[str]) -> access.FirstLook:
        visit["first_look"] = seen = access.look(replace(host, become=None), pythons, version(ansible_core))
        visit["needs_python"] = not seen["python"]
        return seen

    try:
        seen = look([python] * (not python.startswith("auto")) + access.PYTHONS)
        if not access.check_become(host) and host.has_own_users:
            raise Refusal("the roles need root. Set become to true, and become_user to root.")
        if not invalid.keys() & {"llamaherd_data_dir", "llamaherd_store_dir"}:
            trusted_folders.check(host, store_dir)
            ownership.refuse_strangers(host)
        if not seen["python"]:
            ownership.refuse_strangers(host, ownership.PYTHON)
            trusted_folders.check(host, None, _prefix(host))
            seen = look([f"{_prefix(host)}/bin/python3"])
        if seen["python"] and seen["os"]["id"]:
            visit["probe"] = programs.probe(host, seen["python"], store_dir)
    except HerdError as error:
        visit["problem"] = str(error).removeprefix(f"{host.name}: ")
        visit["answers"] = not isinstance(error, access.Silence)
    return dict(visit)


def private_python(play: Play) -> Result:
    host = play.remote(play.host)
    arch, __, glibc, *present = host.shell(_SURVEY, f"{_prefix(host)}/bin/python3").split()
    if not present and not play.check_mode:
        play.progress(host.name, "installing a private Python")
        target = conda.Target(host, arch, glibc, play.setting("llama_cpp_conda_channel", host.name))
        conda.provide(target, [_PRIVATE_PYTHON], _prefix(host))
    return {"changed": not present}


def _prefix(host: Remote) -> str:
    return f"{host.data_dir}/python"
