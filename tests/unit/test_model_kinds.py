"""Embedding and vision models, from a stored record to a head's command line. The `models` scenario runs real ones."""

from dataclasses import replace

import pytest
from support.planned import nodes_of, services_for, value
from support.shapes import DENSE_1B, DENSE_8B

from llamaherd.errors import Refusal
from llamaherd.models import catalog
from llamaherd.planning.plan import held_by
from llamaherd.planning.planner import candidates
from llamaherd.scheduler.spec import ModelSpec
from llamaherd.units import GIB

FILES = [catalog.StoredFile(f"models/1/{name}.gguf", 1, "") for name in ("model", "mmproj")]
BOARDS = nodes_of(*({"name": name, "memory_gib": 8, "memory_gb_per_s": 17} for name in ("a", "b")))


def having(model, numbers):
    return replace(model, hyperparameters=model.hyperparameters | numbers)


SEEING = having(DENSE_8B, {"projector.weight_bytes": 2 * GIB})


def order(model, **entry):
    (wanted,) = catalog.wanted_models([{"name": "chat", "source": "a/b", **entry}])
    stored = catalog.StoredModel("a/b", FILES[: 2 if model.kind == "vision" else 1], model)
    return ModelSpec.of(wanted, {catalog.source_key("a/b"): stored}, has_gateway=True)


def tower(card_gib):
    gpus = [{"backend": "cuda", "memory_gib": card_gib, "memory_gb_per_s": 400}]
    return nodes_of({"name": "tower", "memory_gib": 32, "memory_gb_per_s": 40, "gpus": gpus})


def planned(asked, nodes):
    layout = candidates(asked.request, nodes)[0]
    return layout, services_for(asked.served, layout[0])["head", layout[0].head]


@pytest.mark.parametrize(("card_gib", "device", "pool"), [(12, "CUDA0", "CUDA0"), (7, "none", "CPU")])
def test_a_projector_goes_to_the_heads_card_if_that_has_room_left(card_gib, device, pool):
    layout, head = planned(order(SEEING), tower(card_gib))
    assert (value(head, "--mmproj"), value(head, "--mmproj-device")) == ("/models/1/mmproj.gguf", device)
    assert head["files"] == ["/models/1/model.gguf", "/models/1/mmproj.gguf"]
    extra = held_by(layout) - held_by(planned(order(DENSE_8B), tower(card_gib))[0])
    assert 2 * GIB - 2**27 <= extra["tower", pool] <= sum(extra.values()) < 2.2 * GIB


def test_a_vision_model_can_be_served_for_text_alone():
    assert planned(order(SEEING, plan={"forbid": "vision"}), tower(12)) == planned(order(DENSE_8B), tower(12))


@pytest.mark.parametrize(
    ("numbers", "ubatch"),
    [({"pooling_type": 1, "attention.causal": 0}, "2048"), ({"pooling_type": 1}, "2048"), ({"pooling_type": 3}, "256")],
)
def test_an_input_as_long_as_the_context_can_be_embedded(numbers, ubatch):
    asked = order(having(DENSE_1B, numbers), context=2048)
    __, head = planned(asked, BOARDS)
    assert ("--embeddings" in head["argv"], value(head, "--ubatch-size")) == (True, ubatch)
    assert "tensor" not in {group.split for layout in candidates(asked.request, BOARDS) for group in layout}


@pytest.mark.parametrize("numbers", [{"attention.causal": 0}, {"pooling_type": 4}])
def test_a_model_that_neither_chats_nor_pools_is_refused(numbers):
    with pytest.raises(Refusal, match="reranker or a bare encoder"):
        order(having(DENSE_1B, numbers))
    assert order(having(DENSE_1B, numbers), extra_args=["--pooling", "mean"]).served.kind == "embedding"


def test_an_upgrade_keeps_the_plan_of_a_chat_model():
    assert order(DENSE_8B).fingerprint == "dfacb38c260b"
