"""A trial's lease, in a real data folder. systemd and the passing of time are stand-ins."""

import os
import time
from types import SimpleNamespace

import pytest
from support.runtime_stand_in import RuntimeStandIn

from llamaherd.node import apply
from llamaherd.node.service import Home

OLD = {"name": f"old-head-{'a' * 12}", "model": "old", "files": []}
NEW = {"name": f"new-head-{'b' * 12}", "model": "new", "files": []}


class Node:
    def __init__(self, folder, monkeypatch):
        self.home = Home(folder)
        self.runtime, self.monkeypatch = RuntimeStandIn(self.home), monkeypatch

    def apply(self, *services, **how):
        return apply.apply(self.home, self.runtime, list(services), **how)

    def age_lease(self, seconds):
        if self.home.lease_file.exists():
            then = self.home.lease_file.stat().st_mtime - seconds
            os.utime(self.home.lease_file, (then, then))

    def watch(self, meanwhile=lambda elapsed: None):
        """Run the watcher to its end, and say after how many seconds that came."""
        elapsed = 0

        def sleep(seconds):
            nonlocal elapsed
            elapsed += seconds
            assert elapsed < 20 * apply.LEASE_SECONDS, "the watcher never ends"
            self.age_lease(seconds)
            meanwhile(elapsed)

        self.monkeypatch.setattr(apply, "time", SimpleNamespace(time=time.time, sleep=sleep))
        apply.watch_lease(self.home, self.runtime)
        return elapsed

    def has_settled_on(self, service):
        names = [*self.runtime.running, *self.runtime.at_boot, *self.home.service_names()]
        return (
            names == [service["name"]] * 3 and self.home.committed() == [service] and not self.home.lease_file.exists()
        )


@pytest.fixture
def node(tmp_path, monkeypatch):
    serving = Node(tmp_path, monkeypatch)
    serving.apply(OLD, commit=True)
    return serving


def test_an_abandoned_trial_gives_way_to_the_committed_services(node):
    node.apply(NEW, commit=False)
    assert (node.runtime.running, node.runtime.at_boot) == ({NEW["name"]}, {OLD["name"]})
    assert node.runtime.detached == [[str(node.home.program), "watch-lease", "systemd"]]
    assert node.watch() == pytest.approx(apply.LEASE_SECONDS, abs=10)
    assert node.has_settled_on(OLD)


def test_a_trial_lasts_for_as_long_as_its_lease_is_renewed(node):
    def renew(elapsed):
        assert node.runtime.running == {NEW["name"]}
        if elapsed <= 5 * apply.LEASE_SECONDS:
            node.home.lease_file.touch()

    node.apply(NEW, commit=False)
    assert node.watch(renew) == pytest.approx(6 * apply.LEASE_SECONDS, abs=10)
    assert node.has_settled_on(OLD)


def test_a_commit_ends_the_lease_and_its_watcher_without_a_restart(node):
    node.apply(NEW, commit=False)
    node.runtime.events.clear()
    assert node.watch(lambda elapsed: node.apply(NEW, commit=True)) < 10
    assert node.has_settled_on(NEW)
    assert node.runtime.events == []


def test_an_adopted_trial_is_completed_if_its_run_dies(node):
    node.apply(NEW, commit=False, spare=[OLD["name"]])
    apply.adopt(node.home, node.runtime, [NEW])
    assert (node.runtime.running, node.runtime.at_boot) == ({OLD["name"], NEW["name"]}, {NEW["name"]})
    node.runtime.events.clear()
    node.watch()
    assert node.has_settled_on(NEW)
    assert node.runtime.events == [("stop", OLD["name"])]


def test_adopting_opens_a_lease_on_a_host_that_had_no_trial(node):
    apply.adopt(node.home, node.runtime, [])
    assert (node.runtime.running, len(node.runtime.detached)) == ({OLD["name"]}, 1)
    node.watch()
    assert not node.runtime.running


def test_a_live_lease_has_one_watcher_and_one_left_by_a_reboot_gets_another(node):
    node.apply(NEW, commit=False)
    node.apply(OLD, commit=False)
    assert len(node.runtime.detached) == 1
    node.age_lease(apply.LEASE_SECONDS + 1)
    node.apply(NEW, commit=False)
    assert len(node.runtime.detached) == 2


def test_a_check_or_a_trial_of_what_runs_already_opens_no_lease(node):
    assert node.apply(NEW, commit=False, check=True)
    assert not node.apply(OLD, commit=False)
    assert node.has_settled_on(OLD)
    assert node.runtime.detached == []
