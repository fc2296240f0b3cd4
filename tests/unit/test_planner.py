import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.planned import nodes_of as cluster
from support.shapes import DENSE_1B, DENSE_8B, DENSE_70B, DENSE_405B, EXPERTS_30B

from llamaherd.errors import Refusal
from llamaherd.planning.hardware import after_holding, free_memory
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Group, Request, context_for, describe, held_by, total_tps
from llamaherd.planning.planner import best_single, candidates
from llamaherd.planning.report import predict


def node(name, memory, speed, *gpus, **more):
    return {"name": name, "memory_gib": memory, "memory_gb_per_s": speed, "gpus": list(gpus), **more}


def card(memory, speed):
    return {"backend": "cuda", "memory_gib": memory, "memory_gb_per_s": speed}


SHARED = {"backend": "cuda", "shared_memory": True}
PI = node("pi", 8, 17, cores=4)
TOWER = node("tower", 32, 45, card(12, 360), cores=8)
XAVIER = node("xavier", 16, 60, SHARED, cores=6)


def request(model, context=4096, users=1, **options):
    return Request("chat", model, context, users, Options.parse(options, "chat"))


def best(model, nodes, **settings):
    return candidates(request(model, **settings), nodes)[0]


def pis(count, **link):
    return cluster(*({**PI, "name": f"pi{n}"} for n in range(1, count + 1)), **link)


@pytest.mark.parametrize(
    ("model", "nodes", "expected"),
    [
        (DENSE_8B, cluster(PI, TOWER, XAVIER), "tower/CUDA0"),
        (DENSE_8B, cluster(PI, XAVIER), "xavier/CUDA0"),
        (DENSE_8B, pis(2), "tensor split over pi1/CPU + pi2/CPU"),
        (DENSE_1B, pis(2, rtt_ms=3), "pi1/CPU"),
        (DENSE_70B, cluster(node("box", 64, 50, *[card(24, 936)] * 2)), "tensor split over box/CUDA0 + box/CUDA1"),
        (DENSE_70B, cluster(PI, node("box", 64, 50, card(24, 936))), "layer split over box/CPU + box/CUDA0"),
    ],
)
def test_choice(model, nodes, expected):
    assert describe(best(model, nodes)) == expected


def test_a_model_too_large_for_one_node_takes_the_fewest_and_keeps_the_heads_part_local():
    nodes = cluster(*(node(f"n{n}", 4, 20) for n in range(5)), rtt_ms=5)
    (group,) = best(DENSE_8B, nodes)
    assert [(share.node, group.is_remote(share)) for share in group.shares] == [("n0", False), ("n1", True)]


def test_experts_go_to_host_memory_while_all_attention_stays_on_the_card():
    (group,) = best(EXPERTS_30B, cluster(TOWER))
    assert {share.device: share.layers for share in group.shares} == {"CPU": 0, "CUDA0": 49}
    assert 0 < group.host_expert_layers < 48
    assert group.decode_tps > best(EXPERTS_30B, cluster(TOWER), forbid="experts")[0].decode_tps


def test_a_cards_driver_takes_some_of_its_hosts_memory():
    bare, with_card, sharing = cluster(node("a", 8, 17), node("b", 8, 17, card(8, 300)), node("c", 8, 17, SHARED))
    assert bare.memory == sharing.memory == with_card.memory + 450 * 2**20


def test_shared_memory_counts_once():
    with pytest.raises(Refusal, match="does not fit"):
        best(EXPERTS_30B, cluster(XAVIER))


def test_many_users_get_replicas_without_the_board_that_would_hold_them_up():
    nodes = cluster(node("a", 8, 40, cores=2), node("b", 8, 40, cores=2), node("slow", 8, 1, cores=1))
    assert [(group.head, group.slots) for group in best(DENSE_1B, nodes, users=8)] == [("a", 4), ("b", 4)]


def test_a_node_left_out_is_told_by_how_much():
    (unused,) = predict(request(DENSE_8B), cluster(PI, TOWER))["unused"]
    assert unused["node"] == "pi"
    assert int(re.search(r"slow decoding by (\d+)%", unused["reason"])[1]) > 50


def test_a_refusal_gives_the_shortfall_and_the_largest_context_that_really_fits():
    with pytest.raises(Refusal, match=r"it is [\d.]+ GiB short") as refusal:
        best(DENSE_8B, pis(1), context=65536)
    largest = int(re.search(r"largest context that fits is (\d+)", str(refusal.value))[1])
    assert best(DENSE_8B, pis(1), context=largest)
    with pytest.raises(Refusal):
        best(DENSE_8B, pis(1), context=largest + 256)


def test_the_device_limit_is_named_when_it_is_the_obstacle():
    with pytest.raises(Refusal, match="can join 16 devices"):
        best(DENSE_405B, pis(64))


def test_the_context_asked_for_is_never_shortened():
    short = replace(DENSE_1B, hyperparameters={**DENSE_1B.hyperparameters, "context_length": 2048})
    assert context_for("chat", short, None) == 2048
    with pytest.raises(Refusal, match="trained on a context of 2048"):
        context_for("chat", short, 4096)


def test_a_second_model_gets_room_although_the_first_would_take_all():
    nodes, second = pis(2), request(DENSE_8B)
    first = candidates(request(DENSE_8B, users=2), nodes, [second])[0]
    both = [*first, *candidates(second, after_holding(nodes, held_by(first)))[0]]
    assert all(count <= free_memory(nodes)[pool] for pool, count in held_by(both).items())
    assert len(best(DENSE_8B, nodes, users=2, forbid="tensor")) == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"exclude": "tower"}, "xavier/CUDA0"),
        ({"exclude": ["tower/CUDA0", "xavier"]}, "tower/CPU"),
        ({"devices": ["pi"]}, "pi/CPU"),
        ({"head": "pi", "devices": ["xavier/CUDA0"]}, "layer split over xavier/CUDA0, head on pi"),
        ({"split": "layer", "head": "tower"}, "layer split over xavier/CUDA0 + tower/CUDA0"),
        (
            {"split": "tensor", "devices": ["xavier", "tower"], "head": "tower"},
            "tensor split over xavier/CUDA0 + tower/CUDA0",
        ),
        ({"speculation": "ngram"}, "tower/CUDA0, ngram speculation"),
        ({"replicas": 2, "forbid": "tensor"}, "2 replicas: tower/CUDA0 (1 slot); xavier/CUDA0 (1 slot)"),
    ],
)
def test_pins(options, expected):
    assert describe(best(DENSE_8B, cluster(PI, TOWER, XAVIER), **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splt": "layer"}, "Did you mean 'split'"),
        ({"split": "row"}, "cannot be 'row'"),
        ({"slots": 0}, "whole number"),
        ({"devices": ["towr/CUDA0"]}, "Did you mean 'tower/CUDA0'"),
        ({"devices": ["pi"], "split": "tensor"}, "Loosen that entry"),
        ({"speculation": "draft"}, "Name the draft model"),
    ],
)
def test_bad_pins(options, message):
    with pytest.raises(Refusal, match=message):
        best(DENSE_8B, cluster(PI, TOWER), **options)


GPUS = st.one_of(
    st.just([SHARED]),
    st.lists(st.builds(card, st.sampled_from([2, 8, 12, 24]), st.sampled_from([100, 360, 936])), max_size=3),
)
NODES = st.tuples(st.sampled_from([1, 4, 8, 16, 64, 256]), st.sampled_from([4, 17, 45, 200]), GPUS)
MODELS = st.sampled_from([DENSE_1B, DENSE_8B, DENSE_70B, EXPERTS_30B])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def named(drawn):
    return cluster(*(node(f"n{n}", memory, speed, *gpus) for n, (memory, speed, gpus) in enumerate(drawn)))


def layouts(wanted, nodes):
    try:
        return candidates(wanted, nodes)
    except Refusal:
        return []


@seeded
@given(st.one_of(MODELS, st.just(DENSE_405B)), st.lists(NODES, min_size=1, max_size=24), st.sampled_from([1, 1, 2, 5]))
def test_every_candidate_keeps_the_rules(model, drawn, users):
    nodes = named(drawn)
    for layout in layouts(request(model, users=users), nodes):
        assert all(count <= free_memory(nodes)[pool] for pool, count in held_by(layout).items())
        assert sum(group.slots for group in layout) == users
        for group in layout:
            assert sum(share.layers * share.fraction for share in group.shares) == pytest.approx(model.layers + 1)
            assert len({share.node for share in group.shares if group.is_remote(share)}) <= 16
            assert sum(share.bytes for share in group.shares) > sum(model.layer_bytes)
            assert Group.from_dict(group.to_dict()) == group


def speed(wanted, nodes):
    return max(map(total_tps, layouts(wanted, nodes)), default=0)


@seeded
@given(st.one_of(MODELS, st.just(DENSE_405B)), st.lists(NODES, min_size=2, max_size=24), st.data())
def test_adding_a_node_never_slows_one_user(model, drawn, data):
    nodes = named(drawn)
    added = data.draw(st.sampled_from(nodes))
    assert speed(request(model), nodes) >= speed(request(model), [it for it in nodes if it is not added]) * (1 - 1e-6)


@seeded
@given(MODELS, st.lists(NODES, min_size=2, max_size=5), st.integers(2, 8), st.data())
def test_adding_a_node_never_slows_many_users(model, drawn, users, data):
    nodes, wanted = named(drawn), request(model, users=users)
    added = data.draw(st.sampled_from(nodes))
    assert speed(wanted, nodes) >= speed(wanted, [it for it in nodes if it is not added]) * (1 - 1e-6)


@seeded
@given(MODELS, st.lists(NODES, min_size=1, max_size=8), st.integers(1, 4))
def test_the_plan_is_never_predicted_below_the_best_single_node(model, drawn, users):
    nodes, wanted = named(drawn), request(model, users=users)
    single = best_single(wanted, nodes)
    assert speed(wanted, nodes) >= (total_tps(single) if single else 0) * (1 - 1e-6)


def test_a_split_is_not_said_to_fit_on_one_device():
    split = predict(request(DENSE_70B), cluster(node("tower", 128, 45, card(12, 360), cores=8)))
    assert len(split["groups"][0]["devices"]) == 2
    assert split["reason"].startswith("tower/CPU alone would hold the model, but this is predicted to be the fastest")
    assert predict(request(DENSE_8B), cluster(TOWER))["reason"].startswith("The model fits on one device.")
