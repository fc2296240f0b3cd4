"""The reconciler and the deployer, without measuring, on stand-in hosts.

A host is a folder, on which the real llamaherd.node.apply works in this process. Its systemd, its hardware and its
heads' answers are made up. The planner, the records and the copying of models are real.
"""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.runtime_stand_in import RuntimeStandIn
from support.shapes import DENSE_1B, DENSE_8B, DENSE_70B

from llamaherd.errors import DoesNotFit, HerdError
from llamaherd.node import apply
from llamaherd.node.service import Failure, Home
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records, Store, StoredFile
from llamaherd.scheduler import deployer
from llamaherd.scheduler.cluster import Cluster, Host
from llamaherd.scheduler.reconciler import Permissions, Reconciler, applied_plan
from llamaherd.scheduler.replica import Served
from llamaherd.scheduler.spec import ModelSpec
from llamaherd.units import GIB

# On nodes of 5 GiB, "large" needs two.
MODELS = {"small": DENSE_1B, "other": DENSE_1B, "large": DENSE_8B, "huge": DENSE_70B}
NODES = "abc"
ANSWER = {"timings": {"predicted_n": 11}, "first_token": 0, "last_token": 1}


@dataclass(frozen=True)
class RemoteStandIn(Remote):
    runtime: RuntimeStandIn = None

    def node(self, verb, timeout=None, **request):
        home, runtime, asked = self.runtime.home, self.runtime, SimpleNamespace(**json.loads(json.dumps(request)))
        verbs = {
            "apply": lambda: apply.apply(home, runtime, asked.services, asked.commit, asked.check, asked.spare),
            "adopt": lambda: apply.adopt(home, runtime, asked.services),
            "restore": lambda: apply.restore(home, runtime),
            "wait": lambda: apply.wait_until_ready(home, asked.services),
            "send": lambda: [ANSWER] * len(asked.requests),
            "status": lambda: {"services": {name: home.state(name) for name in home.service_names()}},
            "drain": lambda: None,
        }
        try:
            return verbs[verb]()
        except Failure as failure:
            raise HerdError(f"{self.name}: {failure}") from None


def run_in_turn(commands):
    for remote, argv, request in commands:
        if argv[0] == remote.node_program:
            remote.node(argv[1], **request)
        else:
            remote.run(argv)


class Herd:
    def __init__(self, folder):
        self.folder = folder
        self.hosts = {name: self._host(number, name) for number, name in enumerate(["controller", *NODES], 1)}
        self.runtimes = {name: host.remote.runtime for name, host in self.hosts.items()}
        controller = self.hosts["controller"].remote
        self.store = Store(controller, str(folder / "store"))
        self.state = Records(controller, f"{controller.data_dir}/state")
        self.specs = {name: self.stored(name, model) for name, model in MODELS.items()}

    def _host(self, number, name):
        home = Home(self.folder / name)
        home.path.mkdir()
        facts = {"address": f"10.0.0.{number}", "arch": "x86_64", "link_mbit": 1000, "ports": []}
        facts["cpu"] = {"model": "made up", "threads": 4, "cores": 4, "gb_per_s": 20}
        facts |= {"memory": {"total": 5 * GIB, "available": 5 * GIB}, "disk": {"data_free": 2**40}}
        engine = {"id": "1", "dir": "/engine", "revision": "abc", "env": {}, "devices": [], "head": True}
        return Host(RemoteStandIn(name=name, data_dir=str(home.path), runtime=RuntimeStandIn(home)), facts, engine)

    def stored(self, name, model):
        file = StoredFile(f"models/{name}/model.gguf", len(name), hashlib.sha256(name.encode()).hexdigest())
        path = Path(self.store.path(file.name))
        path.parent.mkdir(parents=True)
        path.write_text(name)
        options = Options(forbid=("speculation", "tensor"))
        return ModelSpec(Request(name, model, 2048, options=options), Served(name, 2048, [file]), name)

    def reconciler(self, absent=(), check_mode=False):
        hosts = {name: host for name, host in self.hosts.items() if name not in absent}
        nodes, reasons = [name for name in NODES if name in hosts], dict.fromkeys(absent, "down")
        cluster = Cluster(
            hosts, nodes, hosts["controller"], self.store, self.state, "systemd", lambda host, text: None, reasons
        )
        return Reconciler(cluster, applied_plan(self.state), Permissions(tune_seconds=0), check_mode)

    def up(self, *models, **how):
        for runtime in self.runtimes.values():
            runtime.events.clear()
        return self.reconciler(**how).run([self.specs[name] for name in models], lambda plan: [])

    def running(self, model=""):
        return {(host, name) for host, it in self.runtimes.items() for name in it.running if name.startswith(model)}

    def events(self, model=""):
        """What the last `up` started and stopped."""
        return [verb for it in self.runtimes.values() for verb, name in it.events if name.startswith(model)]

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def is_settled(self, absent=()):
        """What runs is what the plan says and what a reboot would start, and no trial is open."""
        planned = applied_plan(self.state)["services"]
        return all(
            it.running == it.at_boot == {service["name"] for service in planned[name]}
            and not it.home.lease_file.exists()
            for name, it in self.runtimes.items()
            if name not in absent
        )


@pytest.fixture
def herd(tmp_path, monkeypatch):
    monkeypatch.setattr(deployer, "all_or_none", run_in_turn)
    monkeypatch.setattr(deployer, "_CRASH_SECONDS", 0)
    return Herd(tmp_path)


def test_a_second_run_changes_nothing(herd):
    assert herd.up("large")
    assert len({host for host, name in herd.running()}) == 2
    assert herd.is_settled()
    before = herd.files()
    assert not herd.up("large")
    assert (herd.events(), herd.files()) == ([], before)


def test_a_service_that_has_stopped_is_started_again_alone(herd):
    herd.up("large")
    before = herd.running()
    host, name = next(it for it in before if "-worker-" in it[1])
    herd.runtimes[host].running.remove(name)
    assert herd.up("large")
    assert (herd.events(), herd.running()) == (["start"], before)


def test_a_model_comes_and_goes_without_touching_the_others(herd):
    herd.up("small")
    before = herd.running()
    assert herd.up("small", "large")
    assert herd.running("large")
    assert herd.events("small") == []
    assert herd.up("small")
    assert (herd.events("small"), herd.running()) == ([], before)
    assert herd.is_settled()


def test_a_model_moves_off_a_node_that_is_lost(herd):
    herd.up("large")
    lost = next(host for host, name in herd.running() if "-worker-" in name)
    assert herd.up("large", absent=[lost])
    assert {host for host, name in herd.running()} - {lost} == set(NODES) - {lost}
    assert herd.runtimes[lost].events == []
    assert herd.is_settled(absent=[lost])
    assert herd.up("large")
    assert herd.is_settled()


def test_what_does_not_fit_is_refused_before_anything_is_touched(herd):
    herd.up("small")
    before = herd.files()
    with pytest.raises(DoesNotFit, match="beside 'small'"):
        herd.up("small", "huge")
    assert (herd.events(), herd.files()) == ([], before)


def test_the_old_plan_is_served_again_if_the_new_one_does_not_start(herd):
    herd.up("large")
    running, plan = herd.running(), applied_plan(herd.state)
    herd.specs["broken"] = herd.stored("broken", DENSE_8B)
    for runtime in herd.runtimes.values():
        runtime.crashing_models.add("broken")
    with pytest.raises(HerdError, match="'broken' failed: out of memory"):
        herd.up("broken")
    assert "stop" in herd.events("large")  # the two do not fit side by side
    assert (herd.running(), applied_plan(herd.state)) == (running, plan)
    assert herd.is_settled()


@pytest.mark.parametrize("served", [(), ("small", "other")])
def test_check_mode_changes_nothing_and_foresees_the_real_run(herd, served):
    if served:
        herd.up(*served)
        assert not herd.up(*served, check_mode=True)
    files, running, specs = herd.files(), herd.running(), [herd.specs["small"], herd.specs["large"]]
    check = herd.reconciler(check_mode=True)
    assert check.run(specs, lambda plan: [])
    foreseen = check.foreseen(specs)
    assert (herd.files(), herd.running()) == (files, running)
    herd.up("small", "large")
    assert {name: it.home.committed() for name, it in herd.runtimes.items()} == foreseen


def test_check_mode_reports_a_model_that_would_go_and_leaves_it_running(herd):
    herd.up("small")
    before = herd.files()
    assert herd.up(check_mode=True)
    assert (herd.events(), herd.files()) == ([], before)


def test_a_trial_renews_the_leases_and_is_undone_at_its_end(herd, monkeypatch):
    monkeypatch.setattr(deployer, "LEASE_SECONDS", 1)
    herd.up("small")
    running, trying = herd.running(), herd.reconciler().deployer
    ((host, name),) = running
    lease = herd.runtimes[host].home.lease_file
    with trying.trial():
        trying.run({host: []})
        assert name not in herd.runtimes[host].running
        opened, deadline = lease.stat().st_mtime, time.monotonic() + 10
        while lease.stat().st_mtime == opened:
            assert time.monotonic() < deadline, "the lease is not renewed"
            time.sleep(0.02)
    assert herd.running() == running
    assert herd.is_settled()
