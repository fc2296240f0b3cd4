import re
from types import SimpleNamespace

import pytest
from support.planned import nodes_of, services_for, value
from support.shapes import DENSE_8B, DENSE_70B, EXPERTS_30B

from llamaherd.errors import Refusal
from llamaherd.planning import hardware_file
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.planning.planner import candidates
from llamaherd.planning.report import predict
from llamaherd.remote.host import Remote
from llamaherd.remote.store import StoredFile
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.commands import check_extra_args
from llamaherd.scheduler.replica import Served
from llamaherd.scheduler.survey import survey
from llamaherd.units import GIB

NODES = hardware_file.parse(
    b"""
nodes:
  - name: big
    memory_gib: 32
    memory_gb_per_s: 40
    gpus: [&card {backend: cuda, memory_gib: 24, memory_gb_per_s: 900}]
  - {name: small, memory_gib: 32, memory_gb_per_s: 40, gpus: [{<<: *card, memory_gib: 12}, {<<: *card, memory_gib: 12}]}
""",
    "hardware.yml",
)


def services(model, listening=(), applied=(), nodes=NODES, **options):
    (group,) = candidates(Request("chat", model, 4096, options=Options.parse(options, "chat")), nodes)[0]
    return services_for(Served("chat", 4096, [StoredFile("m.gguf", model.size, "")]), group, listening, applied)


def test_devices_and_shares_are_listed_in_the_same_order():
    head = services(DENSE_8B, head="big", split="layer", devices=["big/CUDA0", "small/CUDA0"])["head", "big"]
    assert (value(head, "--device"), value(head, "--tensor-split"), value(head, "--gpu-layers")) == (
        "RPC0,CUDA0",
        "11,22",
        "33",
    )


def test_a_node_has_one_worker_for_all_its_cards_and_the_head_uses_its_own_directly():
    found = services(DENSE_70B, head="big", split="layer")
    assert set(found) == {("head", "big"), ("worker", "small")}
    assert sorted(value(found["worker", "small"], "--device").split(",")) == ["CUDA0", "CUDA1"]
    assert value(found["head", "big"], "--device") == "RPC0,RPC1,CUDA0"


def test_a_cpu_head_on_a_host_with_a_card_leaves_the_card_alone():
    head = services(DENSE_8B, devices=["big/CPU"])["head", "big"]
    assert (value(head, "--device"), head["uses_gpu"]) == ("none", False)


def test_experts_in_host_memory():
    head = services(EXPERTS_30B, exclude=["big", "small/CUDA1"])["head", "small"]
    assert (value(head, "--gpu-layers"), int(value(head, "--n-cpu-moe")) > 0) == ("49", True)


def test_cards_of_one_host_split_tensors_without_rpc():
    found = services(DENSE_8B, split="tensor", exclude="big")
    assert list(found) == [("head", "small")]
    assert value(found["head", "small"], "--split-mode") == "tensor"


def test_who_is_admitted():
    found = services(DENSE_70B, head="big", split="layer")
    assert found["head", "big"]["admitted"] == ["10.0.0.1", "10.0.0.2"]
    assert found["worker", "small"]["admitted"] == ["10.0.0.2", "10.0.0.3"]


def test_ports_avoid_other_programs_and_the_plan_that_the_gateway_still_points_at():
    applied = [{"group": {"head": "big"}, "head_port": 18100, "worker_ports": {"small": 19000}}]
    found = services(DENSE_70B, [18101, 20001], applied, head="big", split="layer")
    assert (found["head", "big"]["port"], found["worker", "small"]["guarded_ports"]) == (18102, [19002, 20002, 21002])


def test_a_busy_worker_gets_no_more_than_its_free_memory_and_every_process_a_thread_count():
    def host(name, total, available):
        facts = {"memory": {"total": total * GIB, "available": available * GIB}, "link_mbit": 1000, "arch": "x86_64"}
        cpu = {"model": "", "cores": 3.5, "threads": 3, "gb_per_s": 20}
        return Host(Remote(name), {**facts, "cpu": cpu}, {"devices": []})

    nodes = survey(SimpleNamespace(nodes=[host("big", 40, 40), host("busy", 8, 5)]), {}, "Q4_K")
    (group,) = candidates(Request("chat", DENSE_70B, 4096), nodes)[0]
    assert 0 < sum(share.bytes for share in group.shares if share.node == "busy") < 4.9 * GIB
    found = services(DENSE_70B, nodes=nodes)
    assert [value(service, "--threads") for service in found.values()] == ["3", "3"]
    assert not {"-m", "--mem"} & set(found["worker", "busy"]["argv"])


def test_a_slow_first_load_is_announced_waited_for_and_cached():
    nodes = nodes_of(*({"name": name, "memory_gib": 24, "memory_gb_per_s": 40} for name in "ab"), mbit=1000)
    plan = predict(Request("chat", DENSE_70B, 4096, options=Options(head="a", split="layer")), nodes)
    remote_bytes = sum(device["weights"] for device in plan["groups"][0]["devices"] if device["node"] == "b")
    seconds = int(re.search(r"at least (\d+) s", plan["notes"][0])[1])
    found = services(DENSE_70B, nodes=nodes, head="a", split="layer")
    assert 160 <= 8 * remote_bytes / 1e9 <= seconds < found["head", "a"]["start_seconds"]
    assert "--cache" in found["worker", "b"]["argv"]


def test_a_head_reads_its_model_once_without_mapping_it_and_has_time_by_its_size():
    small, large = (services(model, head="big")["head", "big"] for model in (DENSE_8B, DENSE_70B))
    assert value(small, "--load-mode") == "none"
    assert large["start_seconds"] > 5 * small["start_seconds"]


@pytest.mark.parametrize(
    "flag",
    [
        "--host",
        "--host=::",
        "--api_key",
        "--load_mode=mmap",
        "--cors-origins",
        "--tools",
        "-c",
        "--gpt-oss-20b-default",
    ],
)
def test_extra_args_cannot_undo_the_plan_or_its_safety(flag):
    check_extra_args("chat", ["--temp", "0.2", "--cache-type-k", "q8_0"])
    with pytest.raises(Refusal, match="Remove it"):
        check_extra_args("chat", ["--temp", "0.2", flag, "x"])
