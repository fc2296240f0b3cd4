"""The tests run in order: the last ones stop the models."""

import base64
from pathlib import Path

import pytest
import yaml
from support import tiny_models
from support.serving import client_for, json_of

SENTENCES = ["A man is playing a guitar.", "Someone strums an instrument.", "The stock market fell today."]
# From the publisher's own weights in the transformers library, with mean pooling.
REFERENCE_START = [0.0217, -0.0049, -0.0096, -0.0634, -0.1675, 0.0047]
REFERENCE_LIKENESS = [1.0, 0.5636, -0.0497]
COPIES = "find /var/lib/llamaherd/copies -name '*.gguf'"


def embeddings(status, texts):
    with client_for(status) as client:
        return [it.embedding for it in client.embeddings.create(model="embed", input=texts).data]


def listed(lab):
    return yaml.safe_load((Path(lab.folder) / "group_vars/all/models.yml").read_text())["llamaherd_models"]


def test_embeddings_match_the_publishers(look):
    vectors = embeddings(look(), SENTENCES)
    assert vectors[0][:6] == pytest.approx(REFERENCE_START, abs=0.01)
    likeness = [sum(a * b for a, b in zip(vectors[0], other, strict=True)) for other in vectors]
    assert likeness == pytest.approx(REFERENCE_LIKENESS, abs=0.02)


def test_texts_as_long_as_the_context_are_embedded(look):
    assert [len(vector) for vector in embeddings(look(), ["word " * 505] * 3)] == [384] * 3


@pytest.mark.parametrize(("colour", "pixel"), [("red", b"\xff\0\0"), ("green", b"\0\xc0\0")])
def test_the_vision_model_sees_the_image(look, colour, pixel):
    url = "data:image/ppm;base64," + base64.b64encode(b"P6 256 32 255\n" + pixel * 256 * 32).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What color is this image?"}]
    with client_for(look()) as client:
        messages = [{"role": "user", "content": content}]
        reply = client.chat.completions.create(model="see", messages=messages, temperature=0, max_tokens=16)
    assert colour in reply.choices[0].message.content.lower()


def test_both_hold_no_more_memory_than_planned(look):
    status = look()
    for model in status["models"]:
        for device in model["groups"][0]["devices"]:
            own = [it for it in status["services"] if (it["model"], it["host"]) == (model["name"], device["node"])]
            assert device["weights"] < sum(it["resident_bytes"] for it in own) <= device["bytes"]


def test_list_show_and_ps_start_no_playbook(lab, llamaherd):
    for log in Path(lab.folder).glob(".llamaherd/*.log"):
        log.unlink()
    served = {
        it["name"]: (it["kind"], it["served_as"]) for it in json_of(llamaherd("list", "--json")) if it["served_as"]
    }
    assert served == {"all-minilm-l6-v2": ("embedding", ["embed"]), "smolvlm-256m-instruct:q8_0": ("vision", ["see"])}
    shown = json_of(llamaherd("show", "see", "--json"))
    assert (shown["stop_tokens"][0], shown["licence"]) == ("<end_of_utterance>", "apache-2.0")
    running = [(it["name"], it["hosts"], it["states"]) for it in json_of(llamaherd("ps", "--json"))]
    assert running == [(name, ["node1", "node2"], {"ready": 1}) for name in ("embed", "see")]
    assert not list(Path(lab.folder).glob(".llamaherd/*.log"))


def test_stop_leaves_the_other_model_running(lab, llamaherd, look):
    before = [it["pid"] for it in look()["services"] if it["model"] == "embed"]
    assert llamaherd("stop", "see").stdout == "stopped see\n"
    assert [it["pid"] for it in look()["services"]] == before
    assert [entry["name"] for entry in listed(lab)] == ["embed"]
    assert embeddings(look(), SENTENCES)


def test_the_last_model_can_be_stopped(lab, llamaherd, look):
    assert llamaherd("stop", "all-minilm-l6-v2").stdout == "stopped embed\n"
    assert (listed(lab), json_of(llamaherd("ps", "--json"))) == ([], [])
    assert not any(lab.output(host, "ps -o pid= -C llama,ggml-rpc-server") for host in ("node1", "node2"))
    with client_for(look()) as client:
        assert list(client.models.list()) == []


def test_a_pulled_model_is_served_by_name_and_deleted_everywhere_once_out_of_use(lab, llamaherd, look, tmp_path):
    file = tiny_models.write(tmp_path / "Made-Up.gguf", tiny_models.dense(), metadata={"llama.pooling_type": 3})
    assert llamaherd("pull", str(file)).stdout == "pulled made-up\n"
    file.unlink()
    result = llamaherd("up", "made-up", "--context", "256")  # which also calibrates, unless that is done
    assert result.returncode == 0, result.stderr
    head = look()["services"][0]["host"]
    refusal = llamaherd("rm", "made-up")
    assert (refusal.returncode, "in use by 'made-up'" in refusal.stderr) == (2, True)
    assert llamaherd("down").returncode == 0
    assert lab.exec(head, COPIES).stdout
    assert llamaherd("rm", "made-up").stdout == "deleted made-up\n"
    assert not lab.output(head, COPIES)
    assert "made-up" not in str(json_of(llamaherd("list", "--json")))
