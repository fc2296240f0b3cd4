"""Nodes that die, are paused, move to another address or fill their disk."""

import contextlib
import ipaddress
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.faults import (
    DATA,
    REPLICAS,
    SPLIT,
    ends_whole,
    engines,
    hosts_of,
    pids,
    streaming,
    switched_off,
    write_variables,
)
from support.serving import answer, eventually, json_of

BOTH = {"node1", "node2"}


def test_up_plans_around_a_dead_node_and_takes_it_back(lab, llamaherd, serve):
    assert hosts_of(serve(REPLICAS)) == BOTH
    with switched_off(lab, "node1"):
        result = llamaherd("up", "--json")
        status = json_of(result)
        assert "node1 is down" in result.stderr
        assert (status["healthy"], hosts_of(status)) == (True, {"node2"})
        assert "node1 is down" in status["absent"][0]
        assert "Paris" in answer(status)
    status = serve(REPLICAS)
    assert (hosts_of(status), status["absent"]) == (BOTH, [])
    assert len(engines(lab, "node1")) == 1


def test_a_paused_node_is_free_across_reboots_and_up_until_it_is_resumed(lab, llamaherd, serve, look):
    with streaming(look(), tokens=1500) as stream, ThreadPoolExecutor() as pool:
        reading = pool.submit(ends_whole, stream)
        status = json_of(llamaherd("pause", "node1", "--json"))
        assert reading.result()
    assert (status["healthy"], hosts_of(status)) == (True, {"node2"})
    assert not engines(lab, "node1")
    lab.reboot("node1")
    assert pids(serve(REPLICAS)) == pids(status)
    assert not lab.output("node1", "systemctl list-units --all --plain --no-legend 'llamaherd@*'")
    assert hosts_of(serve({**REPLICAS, "plan": {"exclude": ["node1"]}})) == {"node2"}
    write_variables(lab, "models", llamaherd_models=[REPLICAS])
    assert hosts_of(json_of(llamaherd("resume", "node1", "--json"))) == BOTH


def test_pausing_a_node_that_the_model_needs_takes_consent(lab, llamaherd, serve, look):
    before = serve(SPLIT)
    assert "Did you mean 'node2'" in llamaherd("pause", "nod2").stderr
    refusal = llamaherd("pause", "node2")
    assert (refusal.returncode, "pinned to node2" in refusal.stderr) == (2, True), refusal.stderr
    assert (pids(look()), look()["absent"]) == (pids(before), [])

    assert "node2 is paused" in json_of(llamaherd("pause", "node2", "--yes", "--json"))["absent"][0]
    assert not engines(lab, "node2")
    assert "Paris" in answer(json_of(llamaherd("resume", "node2", "--json")))


@pytest.mark.parametrize("host", ["node2", "controller"])
def test_doctor_reports_a_new_address_and_up_repairs_the_cluster(lab, llamaherd, serve, host):
    old = lab.addresses[host]
    new = str(ipaddress.ip_address(old) + 100)
    lab.move(host, new)
    try:
        report = json_of(llamaherd("doctor", "--json"))
        assert f"{host}: its address has changed from {old} to {new}" in " ".join(report["notices"])
        assert "Paris" in answer(serve(SPLIT))
        rules = lab.exec("node1", "nft list ruleset").stdout + lab.exec("node2", "nft list ruleset").stdout
        admitted = set(rules.replace(",", " ").split())
        assert (new in admitted, old in admitted) == (True, False)
        assert "address has changed" not in " ".join(json_of(llamaherd("doctor", "--json"))["notices"])
    finally:
        lab.move(host, old)
    serve(SPLIT)


@contextlib.contextmanager
def small_disk(lab, host, folder, options):
    assert lab.exec(host, f"mkdir -p {folder} && mount -t tmpfs -o {options} small {folder}").returncode == 0
    try:
        yield
    finally:
        lab.remote(host).shell(f"umount --lazy {folder}")


def test_a_disk_too_small_for_the_model_is_refused_with_the_size(lab, llamaherd, serve, look):
    before = serve(SPLIT)
    write_variables(lab, "models", llamaherd_models=[{**SPLIT, "plan": {"head": "node2", "split": "none"}}])
    with small_disk(lab, "node2", f"{DATA}/copies", "size=64m,mode=755"):
        refusal = llamaherd("up")
    assert refusal.returncode == 2, refusal.stderr
    assert "needs 394 MiB but its disk has 64 MiB free" in refusal.stderr
    assert pids(look()) == pids(before)


def test_a_worker_on_a_full_disk_still_restarts_and_serves(lab, serve, recovered):
    status = serve(SPLIT)
    name = next(it["name"] for it in status["services"] if it["host"] == "node2")
    folder = f"{DATA}/run/{name}"
    with small_disk(lab, "node2", folder, "size=1m"):
        lab.exec("node2", f"cat /dev/zero > {folder}/junk; systemctl restart llamaherd@{name}")
        head = pids(status)["node1", "head"]
        eventually(lambda: engines(lab, "node1") not in ([], [str(head)]))
        eventually(lambda: lab.exec("node1", f"grep -q '\"ready\"' {DATA}/run/*/state.json").returncode == 0)
        assert "Paris" in answer(status)
    lab.remote("node2").shell(f"systemctl restart llamaherd@{name}")
    recovered()
