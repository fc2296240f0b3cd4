"""Hosts that are deleted from the inventory or reset. These run last, as they leave nothing serving."""

import re
from pathlib import Path

import yaml
from support.faults import DATA, REPLICAS, STORE, engines, hosts_of, pids, write_variables
from support.serving import answer, json_of

TRACES = """
find /var/lib /etc/systemd/system /run -maxdepth 2 -name 'llamaherd*'
systemctl list-units --all --plain --no-legend 'llamaherd*'
nft list tables; grep llamaherd /etc/passwd; pgrep -fa '[/]llamaherd/'
"""


def test_a_host_deleted_from_the_inventory_is_planned_around_and_forgotten(lab, llamaherd, serve):
    assert hosts_of(serve(REPLICAS)) == {"node1", "node2"}
    file = lab.folder / "hosts.yml"
    before = file.read_text()
    inventory = yaml.safe_load(before)
    del inventory["nodes"]["hosts"]["node2"]
    file.write_text(yaml.safe_dump(inventory))
    try:
        assert llamaherd("status").returncode == 0  # which caches the connections anew
        result = llamaherd("up", "--json")
        assert hosts_of(json_of(result)) == {"node1"}
        assert "node2 is no longer in the inventory" in result.stderr
        assert not lab.output("controller", f"grep -r {lab.addresses['node2']} {DATA}")
        assert not engines(lab, "node2")
        assert not lab.output("node2", f"grep -r {Path(json_of(result)['api_key_file']).read_text()} {DATA}")
        again = llamaherd("up")
        assert (again.returncode, "node2" in again.stderr) == (0, False)
    finally:
        file.write_text(before)


def test_reset_asks_first_and_keeps_the_controller_for_last(llamaherd, look):
    before = look()
    for arguments in ((), ("--yes", "--limit", "controller"), ("--yes", "--limit", "node1,node2")):
        assert llamaherd("reset", *arguments).returncode == 2
    assert pids(look()) == pids(before)


def test_resetting_one_node_moves_the_plan_first(lab, llamaherd, look):
    assert lab.output("node1", TRACES)
    assert json_of(llamaherd("reset", "--limit", "node1", "--yes", "--json"))["removed"]["node1"]
    assert not lab.output("node1", TRACES)
    status = look()
    assert (status["healthy"], hosts_of(status)) == (True, {"node2"})
    assert "Paris" in answer(status)


def test_reset_leaves_only_the_store_and_the_users_files(lab, llamaherd, look):
    lab.remote("node2").shell(f"touch {DATA}/mine")
    json_of(llamaherd("reset", "--yes", "--json"))
    assert lab.exec("node2", f"ls {DATA}; rm -r {DATA}").stdout == "mine\n"
    assert {host: lab.output(host, TRACES) for host in lab.addresses} == dict.fromkeys(lab.addresses, "")
    assert not any(json_of(llamaherd("reset", "--yes", "--json"))["removed"].values())
    assert not look()["healthy"]


def test_up_after_a_reset_fetches_and_builds_nothing(llamaherd):
    result = llamaherd("up", "--json")
    assert "Paris" in answer(json_of(result))
    assert not re.search("downloading|converting|compiling|configuring", result.stderr)


def test_models_go_only_when_told_and_only_ours(lab, llamaherd):
    write_variables(lab, "settings", llamaherd_store_dir=STORE)  # on no account the store that labs share
    lab.remote("controller").shell(f"touch {STORE}/models/mine.gguf")
    json_of(llamaherd("reset", "--yes", "--models", "--json"))
    assert lab.exec("controller", f"find {STORE} -type f").stdout == f"{STORE}/models/mine.gguf\n"
