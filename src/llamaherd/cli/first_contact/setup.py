"""The steps of init, in order."""

import shlex
import shutil
from pathlib import Path
from typing import Any

from llamaherd.cli.output import agreed, note, say
from llamaherd.cluster.preflight.findings import Findings, refusal_text
from llamaherd.cluster.preflight.requirements import system_problems
from llamaherd.errors import HerdError, Refusal
from llamaherd.remote.host import in_parallel
from llamaherd.settings import defaults
from llamaherd.units import size_text

from . import disks, new_folder
from .destination import Destination
from .questions import Questions
from .visit import Visit, look, remote, visit


def set_up(folder: Path, nodes: list[Destination], controller: Destination, questions: Questions) -> None:
    new_folder.check_is_free(folder)
    if not shutil.which("ssh"):
        raise Refusal("This machine has no ssh. On Debian or Ubuntu: sudo apt-get install openssh-client")
    listed = [str(node) for node in nodes]
    if twice := next((name for name in listed if listed.count(name) > 1), None):
        raise Refusal(f"{twice} is listed twice. Name each machine once.")
    controller = next((node for node in nodes if str(node) == str(controller)), controller)
    destinations = list(dict.fromkeys([controller, *nodes]))

    visits = _visit_all(destinations, nodes, questions)
    hosts = dict(zip(new_folder.host_names(visits), visits, strict=True))
    controller_name = next(iter(hosts))
    node_names = [name for name, host in hosts.items() if host.destination in nodes]
    sudo_settings, host_files = _sudo(hosts, questions)
    settings = {"llamaherd_store_dir": _store_dir(visits[0]), **sudo_settings}
    new_folder.write(folder, new_folder.inventory(hosts, controller_name, node_names), settings, host_files)

    for name, host in hosts.items():
        parts = ["controller"] * (name == controller_name) + ["node"] * (name in node_names)
        say(f"{name}: {' and '.join(parts)}, {host.first_look['os']['name']}")
    say(f"Wrote {folder}. Next: llamaherd up starter -i {shlex.quote(str(folder))}")


def _visit_all(destinations: list[Destination], nodes: list[Destination], questions: Questions) -> list[Visit]:
    problems, visits = Findings(), []
    # Hosts that are off time out together; questions then come one at a time.
    for destination, seen in zip(destinations, in_parallel(look, destinations), strict=True):
        try:
            visits.append(visit(destination, seen, questions))
            os, is_controller = visits[-1].first_look["os"], destination == destinations[0]
            problems.add(str(destination), system_problems(os, is_controller, destination in nodes, managed=True))
        except HerdError as error:
            problems.add(str(destination), [str(error)])
    if problems.lines():
        raise Refusal(refusal_text(problems.lines()))
    return visits


def _sudo(hosts: dict[str, Visit], questions: Questions) -> tuple[dict[str, Any], dict[str, str]]:
    """One password is asked for at each run. Ansible can ask for only one, so several go into a Vault."""
    passwords = {name: host.sudo_password for name, host in hosts.items() if host.sudo_asks}
    if len(set(passwords.values())) > 1:
        vault = questions.vault_password()
        return {}, {name: new_folder.sudo_password_file(word, vault) for name, word in passwords.items() if word}
    if passwords:
        note(f"sudo needs a password on {', '.join(passwords)}. It is not stored: llamaherd will ask for it.")
        return {"llamaherd_ask_become_pass": True}, {}
    return {}, {}


def _store_dir(controller: Visit) -> str:
    default: str = defaults()["llamaherd_store_dir"]
    proposal = disks.propose_store(remote(controller.destination), default)
    if not proposal:
        return default
    note(f"{proposal.folder} would have {size_text(proposal.free)} free, {default} {size_text(proposal.default_free)}.")
    if agreed(f"Keep models in {proposal.folder}?"):
        return proposal.folder
    note(f"Models go to {default}. To change that, edit llamaherd_store_dir in group_vars/all/settings.yml.")
    return default
