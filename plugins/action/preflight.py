"""Check the inventory and every probed host, refuse with all that is wrong, or else set the fact llamaherd_cluster."""

import contextlib
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from llamaherd.cluster.preflight import inventory, roster
from llamaherd.cluster.preflight.findings import Findings, refusal_text
from llamaherd.cluster.preflight.review import Member, Review
from llamaherd.errors import Damaged, HerdError, Refusal
from llamaherd.kubernetes import kubectl, membership
from llamaherd.models import catalog
from llamaherd.remote import transfer
from llamaherd.remote.store import Records
from llamaherd.scheduler import reconciler
from llamaherd.settings import defaults

from ..plugin_utils.action import ClusterAction, plain


class ActionModule(ClusterAction):
    def execute(self, always_describe: bool = False, **_: Any) -> dict[str, Any]:
        self.problems, self.notices = Findings(), Findings()
        listed = list(dict.fromkeys(self.group("controller") + self.group("nodes")))
        self._check_layout(listed)
        settings = self._settings(listed)
        seen_before = self._read(lambda state: state.read(roster.RECORD)).get("hosts", {})
        recorded, applied = {name: it for name, it in seen_before.items() if it["probed"]}, self._read(self._plan)
        roll = self._roll(settings, recorded, applied)
        names = [name for name in listed if name not in roll.untouched or (name in recorded and name in roll.members)]
        members = [self._member(name, settings[name], recorded.get(name), roll) for name in names]
        hosts = Review(members, self.problems, self.notices).hosts
        without_python = [it.name for it in members if it.visited and self._visit(it.name)["needs_python"]]
        cluster = {
            "controller": roll.controller or None,
            "nodes": roll.serving,
            "hosts": hosts,
            "k3s": self._k3s(hosts, settings, {it.name for it in members if it.visited}),
            "absent": roll.absent,
            "untouched": roll.untouched + without_python * self.check_mode,  # no module can run on those yet
            "without_python": without_python,
            "vacating": [name for name in applied.get("services", {}) if self._can_be_vacated(name, roll)],
            "departed": roll.departed,
        }
        for name in without_python:
            self.notices.add(name, ["it has no Python new enough for Ansible, so up installs a private one first."])

        if always_describe and roll.controller in hosts and hosts[roll.controller]["probed"]:
            self.notices.add(roll.controller, self._read(self._damaged_models))

        problems, absences = self.problems.lines(), [roster.explanation(*it) for it in roll.absent.items()]
        result: dict[str, Any] = {"changed": False, "problems": problems, "notices": self.notices.lines() + absences}
        if always_describe or not problems:  # Ansible prints all of a failed result, which would bury the message
            result["ansible_facts"] = {"llamaherd_cluster": cluster}
        if problems:
            return {**result, "failed": True, "refused": True, "msg": refusal_text(problems)}
        if not self.check_mode:
            self.hold_lock()
            current = self.state.read(reconciler.RECORD)
            if current is None and applied:  # what is left of a damaged one
                self.state.write(reconciler.RECORD, applied)
            elif (current or {}) != applied:
                raise Refusal(f"{self.controller}: another run has just changed this cluster. Run this again.")
            if not without_python:  # notes of what was seen, so they never count as a change
                departed = {name: recorded[name] for name in roll.departed}
                self.state.write(roster.RECORD, {"hosts": {**departed, **hosts}})
        return result

    def _roll(self, settings: dict[str, Any], recorded: dict[str, Any], applied: dict[str, Any]) -> roster.Roster:
        controller = next(iter(self.group("controller")), "")
        wishes = {it: settings.get(controller, defaults())[f"llamaherd_{it}"] for it in ("pause", "resume", "leave")}
        answers = {name: self._visit(name)["answers"] for name in settings if self._visit(name)}
        roll = roster.Roster(controller, self.group("nodes"), answers, recorded, applied.get("absent", {}), **wishes)
        k3s_servers = self._read(kubectl.recorded_servers) if roll.leave else []
        self.problems.add("inventory", roll.problems(k3s_servers))
        return roll

    def _can_be_vacated(self, name: str, roll: roster.Roster) -> bool:
        """A paused host is left alone, but for stopping what it still runs."""
        visit = self._visit(name) if name in roll.absent and name != roll.controller else None
        return bool(visit and not visit["problem"])

    def _k3s(self, hosts: dict[str, Any], settings: dict[str, Any], visited: set[str]) -> membership.Membership:
        """This also takes what k3s will need off the memory that plans may use."""
        members = membership.decide(hosts, settings, self.group("k3s_servers"), self.problems, self.notices)
        for name in members["names"].keys() & visited:
            memory = hosts[name]["memory"]
            to_come = membership.memory_to_come(members, name, hosts[name], next(iter(settings.values())))
            memory["available"] = max(memory["available"] - to_come, 0)
        return members

    def _facts(self, host: str) -> Any:
        return self.variables(host).get("ansible_facts", {})

    def _visit(self, host: str) -> Any:
        """None outside --limit."""
        return self._facts(host).get("llamaherd_visit")

    def _check_layout(self, members: list[str]) -> None:
        groups = plain(self.task_vars["groups"])
        self.problems.add("inventory", inventory.group_problems(groups))
        for source in map(Path, self.task_vars["ansible_inventory_sources"]):
            folder = source if source.is_dir() else source.parent
            self.problems.add("inventory", inventory.shadowed_files(folder))
            self.notices.add("inventory", inventory.unread_files(folder, groups))
        for name in groups["all"]:
            if name not in members:
                self.notices.add(name, ["it is in neither the group controller nor nodes, so it is left alone."])

    def _settings(self, hosts: list[str]) -> dict[str, dict[str, Any]]:
        """Each host's variables. A bad one is reported and gives way to its default, so that checking can go on."""
        given = {host: self._given(host) for host in hosts}
        settings = {host: {**defaults(), **given[host]} for host in hosts}
        for controller in self.group("controller")[:1]:
            self.problems.add(controller, inventory.store_problems(settings[controller]))
            for host in hosts:
                self.problems.add(host, inventory.cluster_wide_problems(given[host], settings[controller]))
        return settings

    def _given(self, host: str) -> dict[str, Any]:
        variables = self.variables(host)
        names = {str(name) for name in variables} - set(self._facts(host))
        self.problems.add(host, inventory.name_problems(names, defaults()))
        self.notices.add(host, inventory.name_notices(names, defaults()))
        given = {}
        for name in sorted(names & set(defaults())):
            try:
                value = self.setting(host, name)
                inventory.check_value(host, name, value)
                given[name] = value
            except Refusal as refusal:
                self.problems.add(host, [str(refusal).removeprefix(f"{host}: ")])
            except (HerdError, AnsibleError) as error:  # the wrong type, or a template that fails
                self.problems.add(host, [f"{name}: {error}"])
        return given

    def _member(
        self, name: str, settings: dict[str, Any], recorded: dict[str, Any] | None, roll: roster.Roster
    ) -> Member:
        roles = (name in self.group("controller"), name in self.group("nodes"))
        member = partial(Member, name, *roles, settings, recorded=recorded)
        ssh_host = str(self.variables(name).get("ansible_host", name))
        if name not in self.hosts_in_play or name in roll.untouched:
            return member("" if recorded else _resolve(ssh_host), visited=False, is_absent=name in roll.untouched)
        visit = plain(self._visit(name))
        self.problems.add(name, filter(None, [visit["problem"]]))
        return member(ssh_host, first_look=visit["sight"], probe=plain(self._facts(name)["llamaherd_probe"]))

    def _read(self, read: Callable[[Records], Any]) -> Any:
        """From the controller's records, unless its own visit has said why they cannot be read."""
        if not self.group("controller") or (self._visit(self.controller) or {}).get("problem"):
            return {}
        try:
            return read(self.state) or {}
        except Damaged as error:
            self.problems.add(self.controller, [str(error).removeprefix(f"{self.controller}: ")])
        except HerdError as error:
            self.problems.add(self.controller, [f"it holds the cluster's state, which cannot be read ({error})."])
        return {}

    def _damaged_models(self, _: Records) -> list[str]:
        suspects = transfer.with_broken_seals(self.store.host, self.store.folder)
        return [
            f"{self.store.path(file.name)} is damaged. `up` or `pull` of {stored.source} fetches it again."
            for stored in catalog.stored_models(self.store).values()
            for file in stored.files
            if file.name in suspects and not self.store.file(file.name, file.size, file.sha256).is_whole(seal=False)
        ]

    def _plan(self, state: Records) -> dict[str, Any]:
        """All of a damaged plan can be worked out again but for who is paused, so that is noted twice."""
        try:
            return reconciler.applied_plan(state)
        except Damaged:
            path, rest = state.path(reconciler.RECORD), state.read(roster.ABSENT_RECORD)
            if rest is None:
                raise Damaged(f"{path} is damaged. Delete it, run `up`, and pause again any node that was.") from None
            self.notices.add(self.controller, [f"{path} is damaged, so `up` plans anew."])
            return rest


def _resolve(host: str) -> str:
    with contextlib.suppress(OSError, UnicodeError):
        return socket.gethostbyname(host)
    return ""
