"""Check the inventory and every probed host, refuse with all that is wrong, or else set the fact llamaherd_cluster."""

import contextlib
import socket
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from llamaherd.cluster.play import ClusterFacts, Membership, Play, Result
from llamaherd.cluster.preflight import inventory, roster
from llamaherd.cluster.preflight.findings import Findings, refusal_text
from llamaherd.cluster.preflight.review import Member, Review
from llamaherd.errors import Damaged, HerdError, Refusal
from llamaherd.kubernetes import kubectl, membership
from llamaherd.models import catalog
from llamaherd.node.probe.facts import HostFacts
from llamaherd.remote import transfer
from llamaherd.remote.store import Records
from llamaherd.scheduler import reconciler
from llamaherd.settings import defaults

from .probe import Visit


def preflight(
    play: Play, sources: list[str], play_hosts: list[str], whole: bool = False, thorough: bool = False
) -> Result:
    check = _Check(replace(play, forgives=True, facts=None))
    check.inventory(list(map(Path, sources)), play_hosts)
    cluster = check.hosts(whole)
    if thorough and (name := cluster["controller"]) and cluster["hosts"][name]["probed"]:
        check.notices.add(name, check.read(check.damaged_models))

    problems, absences = check.problems.lines(), [roster.explanation(*it) for it in cluster["absent"].items()]
    result: Result = {"problems": problems, "notices": check.notices.lines() + absences}
    if thorough or not problems:  # Ansible prints all of a failed result, which would bury the message
        result["ansible_facts"] = {"llamaherd_cluster": cluster}
    if problems:
        return {**result, "failed": True, "refused": True, "msg": refusal_text(problems)}
    if not play.check_mode:
        check.record(cluster)
    return result


class _Check:
    def __init__(self, play: Play) -> None:
        self.play, self.problems, self.notices = play, Findings(), Findings()
        self.controller = next(iter(play.group("controller")), "")
        self.settings = {name: play.variables(name)["settings"] for name in play.members}
        self.visits: dict[str, Visit] = {name: play.registered(name, "__preflight_visit") for name in play.hosts}
        seen_before = self.read(lambda state: state.read(roster.RECORD)).get("hosts", {})
        self.recorded: dict[str, HostFacts] = {name: it for name, it in seen_before.items() if it["probed"]}
        self.applied = self.read(self._plan)

    def inventory(self, sources: list[Path], play_hosts: list[str]) -> None:
        groups, problems, notices = self.play.groups, self.problems, self.notices
        problems.add("inventory", inventory.group_problems(groups))
        for folder in (source if source.is_dir() else source.parent for source in sources):
            problems.add("inventory", inventory.shadowed_files(folder))
            problems.add("inventory", () if self.settings else inventory.undecodable_files(folder))
            notices.add("inventory", inventory.unread_files(folder, groups))
        for name in (name for name in groups["all"] if name not in self.settings):
            found = "it is in neither the group controller nor nodes"
            if name in play_hosts:
                problems.add(name, [f"{found}. Give the play `hosts: controller:nodes`."])
            else:
                notices.add(name, [f"{found}, so it is left alone."])

        for name, settings in self.settings.items():
            variables = self.play.variables(name)
            problems.add(name, inventory.name_problems(variables["strangers"], defaults()))
            notices.add(name, inventory.name_notices(variables["strangers"], defaults()))
            problems.add(name, variables["invalid"].values())
            given = {it: settings[it] for it in variables["given"] if it not in variables["invalid"]}
            problems.add(name, inventory.cluster_wide_problems(given, self.settings.get(self.controller, settings)))
        if self.controller:
            problems.add(self.controller, inventory.store_problems(self.settings[self.controller]))

    def hosts(self, whole: bool) -> ClusterFacts:
        roll = self._roster()
        names = [it for it in self.settings if it not in roll.untouched or (it in self.recorded and it in roll.members)]
        members = [self._member(name, roll) for name in names]
        hosts = Review(members, self.problems, self.notices).hosts
        visited = [it.name for it in members if it.visited]
        without_python = [name for name in visited if self.visits[name]["needs_python"]]
        for name in without_python:
            self.notices.add(name, ["it has no Python new enough for Ansible, so up installs a private one first."])
        # A paused host is left alone, but for stopping what it still runs.
        reachable = {name for name, it in self.visits.items() if name != self.controller and not it["problem"]}
        return ClusterFacts(
            controller=self.controller or None,
            nodes=roll.serving,
            hosts=hosts,
            k3s=self._k3s(hosts, visited, whole),
            absent=roll.absent,
            untouched=roll.untouched + without_python * self.play.check_mode,  # no module can run on those yet
            without_python=without_python,
            vacating=[name for name in self.applied.get("services", {}) if name in roll.absent and name in reachable],
            departed=roll.departed,
        )

    def record(self, cluster: ClusterFacts) -> None:
        """Notes of what was seen, so they never count as a change."""
        self.play.hold_lock()
        state = self.play.state
        current = state.read(reconciler.RECORD)
        if current is None and self.applied:  # what is left of a damaged one
            state.write(reconciler.RECORD, self.applied)
        elif (current or {}) != self.applied:
            raise Refusal(f"{self.controller}: another run has just changed this cluster. Run this again.")
        if not cluster["without_python"]:
            departed = {name: self.recorded[name] for name in cluster["departed"]}
            state.write(roster.RECORD, {"hosts": {**departed, **cluster["hosts"]}})

    def read(self, read: Callable[[Records], Any]) -> Any:
        """From the controller's records, unless it has been said already why they cannot be read."""
        name = self.controller
        if not name or ((visit := self.visits.get(name)) and (visit["problem"] or not visit["first_look"])):
            return {}
        try:
            return read(self.play.state) or {}
        except Damaged as error:
            self.problems.add(name, [str(error).removeprefix(f"{name}: ")])
        except HerdError as error:
            self.problems.add(name, [f"it holds the cluster's state, which cannot be read ({error})."])
        return {}

    def damaged_models(self, __: Records) -> list[str]:
        store = self.play.store
        suspects = transfer.with_broken_seals(store.host, store.folder)
        return [
            f"{store.path(file.name)} is damaged. `up` or `pull` of {stored.source} fetches it again."
            for stored in catalog.stored_models(store).values()
            for file in stored.files
            if file.name in suspects and not store.file(file.name, file.size, file.sha256).is_whole(seal=False)
        ]

    def _roster(self) -> roster.Roster:
        settings = self.settings.get(self.controller, defaults())
        wishes = {it: settings[f"llamaherd_{it}"] for it in ("pause", "resume", "leave")}
        answers, was_absent = {name: it["answers"] for name, it in self.visits.items()}, self.applied.get("absent", {})
        roll = roster.Roster(self.controller, self.play.group("nodes"), answers, self.recorded, was_absent, **wishes)
        self.problems.add("inventory", roll.problems(self.read(kubectl.recorded_servers) if roll.leave else []))
        return roll

    def _k3s(self, hosts: dict[str, HostFacts], visited: list[str], whole: bool) -> Membership:
        """This also takes what k3s will need off the memory that plans may use."""
        members = membership.decide(hosts, self.settings, self.play.group("k3s_servers"), self.problems, self.notices)
        for name in members["servers"] if whole else ():  # another role need not have been told the version
            wanted = self.settings[self.controller]["k3s_version"]
            self.problems.add(name, membership.version_problems(hosts[name]["k3s"]["version"], wanted))
        for name in members["names"].keys() & visited:
            memory = hosts[name]["memory"]
            to_come = membership.memory_to_come(members, name, hosts[name], self.settings[self.controller])
            memory["available"] = max(memory["available"] - to_come, 0)
        return members

    def _member(self, name: str, roll: roster.Roster) -> Member:
        is_node, recorded = name in self.play.group("nodes"), self.recorded.get(name)
        member = partial(
            Member, name, name in self.play.group("controller"), is_node, self.settings[name], recorded=recorded
        )
        ssh_host = self.play.variables(name)["ansible_host"]
        if name not in self.visits or name in roll.untouched:
            return member("" if recorded else _resolve(ssh_host), visited=False, is_absent=name in roll.untouched)
        visit = self.visits[name]
        self.problems.add(name, filter(None, [visit["problem"]]))
        return member(ssh_host, first_look=visit["first_look"], probe=visit["probe"])

    def _plan(self, state: Records) -> Any:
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
