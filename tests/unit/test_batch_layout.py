import pytest
import yaml
from support.shapes import DENSE_1B, DENSE_8B, DENSE_70B

from llamaherd.batch.capacity import NeedsPause, plan_job
from llamaherd.batch.layout import job_layout
from llamaherd.errors import Refusal
from llamaherd.planning import hardware_file
from llamaherd.planning.hardware import free_memory
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request, held_by
from llamaherd.planning.planner import candidates


def cluster(**nodes):
    listed = [{"name": name, **node} for name, node in nodes.items()]
    return hardware_file.parse(yaml.safe_dump({"nodes": listed}).encode(), "hardware.yml")


def board(memory, speed=17):
    return {"memory_gib": memory, "cores": 4, "memory_gb_per_s": speed}


def box(*cards):
    return {**board(64, 50), "gpus": [{"backend": "cuda", "memory_gib": it, "memory_gb_per_s": 900} for it in cards]}


def request(model, **options):
    return Request("chat", model, 2048, 1, Options.parse(options, "chat"))


def devices(layout):
    return sorted(sorted(share.id for share in group.shares) for group in layout)


@pytest.mark.parametrize(
    ("asked", "nodes", "expected"),
    [
        (request(DENSE_1B), cluster(a=board(8), slow=board(2, 1)), [["a/CPU"], ["slow/CPU"]]),
        (request(DENSE_8B), cluster(box=box(24, 24), pi=board(8)), [["box/CUDA0"], ["box/CUDA1"], ["pi/CPU"]]),
        (request(DENSE_70B), cluster(box=box(24, 24)), [["box/CUDA0", "box/CUDA1"]]),
        (request(DENSE_70B), cluster(a=box(24), b=box(24)), [["a/CUDA0", "b/CUDA0"]]),
        (request(DENSE_8B), cluster(a=board(4), b=board(4), c=board(8)), [["a/CPU", "b/CPU"], ["c/CPU"]]),
        (request(DENSE_1B, split="layer"), cluster(a=board(8), b=board(8)), [["a/CPU", "b/CPU"]]),
        (request(DENSE_1B, exclude=["b", "gone"]), cluster(a=board(8), b=board(8)), [["a/CPU"]]),
        (request(DENSE_1B, devices=["b"]), cluster(a=board(8), b=board(8)), [["b/CPU"]]),
        (request(DENSE_1B, devices=["b", "gone"]), cluster(a=board(8), b=board(8)), [["a/CPU"], ["b/CPU"]]),
    ],
)
def test_every_node_that_adds_throughput_is_used(asked, nodes, expected):
    layout, free = job_layout(asked, nodes, 1000), free_memory(nodes)
    assert devices(layout) == expected
    assert all(count <= free[pool] for pool, count in held_by(layout).items())


def test_slots_follow_the_device_its_memory_and_the_number_of_prompts():
    def slots(node, prompts=1000):
        return job_layout(request(DENSE_8B), cluster(only=node), prompts)[0].slots

    assert slots(board(16)) > slots({**board(16), "cores": 1}) > slots(board(5.8))
    assert slots(box(24), prompts=2) == 2


def test_a_model_that_fits_nowhere_is_refused_with_the_shortfall():
    with pytest.raises(Refusal, match="short"):
        job_layout(request(DENSE_70B), cluster(a=board(4), b=board(4)), 10)


def room(nodes, may_pause):
    service = candidates(request(DENSE_8B, devices=["a"]), nodes)[0]
    served = {"chat": {"replicas": [{"group": group.to_dict()} for group in service]}}
    layout, pauses, would_pay = plan_job(request(DENSE_8B), nodes, 1000, served, may_pause)
    return devices(layout), "pauses" if pauses else "hints" if would_pay else "beside"


def test_the_service_is_paused_only_with_consent_and_for_a_gain():
    assert room(cluster(a=board(32)), may_pause=True) == ([["a/CPU"]], "beside")
    assert room(cluster(a=board(8), b=board(8)), may_pause=False) == ([["b/CPU"]], "hints")
    assert room(cluster(a=board(8), b=board(8)), may_pause=True) == ([["a/CPU"], ["b/CPU"]], "pauses")
    assert room(cluster(a=board(8)), may_pause=True) == ([["a/CPU"]], "pauses")
    with pytest.raises(NeedsPause, match="serving 'chat'"):
        room(cluster(a=board(8)), may_pause=False)
