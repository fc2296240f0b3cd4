from pathlib import Path

import pytest
from support import tiny_models
from support.model_server import COMMIT, ModelServer
from support.planned import nodes_of

from llamaherd.models import catalog
from llamaherd.models.source import resolve
from llamaherd.planning.plan import Request
from llamaherd.scheduler.preview import preview
from llamaherd.units import GIB

SIZES = {"m-Q2_K.gguf": 3, "m-Q4_K_M.gguf": 5, "m-UD-Q4_K_M.gguf": 6, "Q8_0/m-Q8_0-00001-of-00002.gguf": 5}
SIZES |= {"Q8_0/m-Q8_0-00002-of-00002.gguf": 5, "m-Q6_K-00001-of-00002.gguf": 1}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Only one file can be read; the others are listed with their sizes."""
    with ModelServer() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        content = tiny_models.write(tmp_path / "m.gguf").read_bytes()
        server.add_repository("owner/repo", {"m-F16.gguf": content}, only_listed={k: GIB * v for k, v in SIZES.items()})
        yield server


def previewed(memory_gib, context):
    request = Request("m", catalog.describe("owner/repo:F16"), context)
    return preview(request, nodes_of({"name": "pi", "memory_gib": memory_gib, "memory_gb_per_s": 17}), "owner/repo:F16")


def test_every_whole_quantization_is_judged_from_one_header(hub):
    plan = previewed(memory_gib=8, context=4096)
    assert plan["fits"]
    assert [(it["source"].partition(":")[2], it["fits"]) for it in plan["quantizations"]] == [
        ("F16", True),
        ("Q2_K", True),
        ("m-Q4_K_M.gguf", True),
        ("m-UD-Q4_K_M.gguf", True),
        ("Q8_0", False),
    ]
    assert [path for path, __ in hub.requests if "/api/" not in path] == [f"/owner/repo/resolve/{COMMIT}/m-F16.gguf"]
    for offer in plan["quantizations"][1:]:
        assert resolve(offer["source"], Path()).size == pytest.approx(offer["bytes"])


@pytest.mark.usefixtures("hub")
def test_a_model_that_does_not_fit_still_gets_the_list():
    plan = previewed(memory_gib=0.15, context=32768)
    assert (plan["fits"], "short" in plan["reason"], len(plan["quantizations"])) == (False, True, 5)
