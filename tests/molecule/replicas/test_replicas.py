"""The tests run in order, and each leaves the cluster serving."""

import os
import signal
import ssl
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
import yaml
from support.serving import QUESTION, answer, client_for, eventually, json_of

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
OTHER_SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct:Q4_0"
ODD_NAME = 'it\'s {{ 7 * 7 }} %h $HOME "a\\b, c" 小羊'


@pytest.fixture
def client(look):
    with client_for(look()) as client:
        yield client


@pytest.fixture
def configure(lab, llamaherd):
    def configure(name, **variables):
        (Path(lab.folder) / "group_vars" / "all" / f"{name}.yml").write_text(yaml.safe_dump(variables))
        return llamaherd("up", "--json")

    return configure


def user(text):
    return {"role": "user", "content": text}


def send(client, messages, tokens=4, stream=False):
    return client.chat.completions.with_raw_response.create(
        model="chat", messages=messages, max_tokens=tokens, stream=stream, extra_body={"ignore_eos": True}
    )


def replica(response):
    return response.headers["x-llamaherd-replica"]


def pids(status, model):
    return sorted(it["pid"] for it in status["services"] if it["model"] == model)


def test_a_lone_request_always_goes_to_the_fastest_replica(lab, client, look):
    assert len({replica(send(client, [user(f"Count to {n}.")])) for n in range(6)}) == 1
    fastest, slower = (group["head"] for group in look()["models"][0]["groups"])
    count = "grep -c launch_slot /var/lib/llamaherd/run/*/log"
    assert int(lab.exec(fastest, count).stdout) >= int(lab.exec(slower, count).stdout) + 5


def test_load_is_shared_and_the_queue_is_bounded(client):
    def outcome(number):
        try:
            return replica(send(client, [user(f"Story {number}")], tokens=100))
        except openai.RateLimitError:
            return 429

    with ThreadPoolExecutor(16) as pool:
        outcomes = Counter(pool.map(outcome, range(16)))
    assert outcomes.pop(429) >= 4
    assert len(outcomes) == 2
    assert outcomes.total() >= 8


def test_a_conversation_stays_on_its_replica_across_a_reload(lab, client):
    busy = send(client, [user("Keep going.")], tokens=2000, stream=True)
    opening = [{"role": "system", "content": "Be brief."}, user("Name a colour.")]
    first = send(client, opening)
    busy.parse().close()
    assert replica(first) != replica(busy)
    # HAProxy hands nothing over in its first ten seconds.
    lab.exec("controller", "sleep 10; systemctl reload llamaherd-gateway; sleep 2")
    eventually(lambda: replica(send(client, [user("Anyone there?")])) == replica(busy))
    assert replica(send(client, [*opening, {"role": "assistant", "content": "Red."}, user("Another.")])) == replica(
        first
    )


def test_adding_a_model_drops_no_stream_and_its_name_stays_text(llamaherd, client, look):
    before = pids(look(), "chat")
    with ThreadPoolExecutor(1) as pool:
        change = pool.submit(llamaherd, "up", OTHER_SOURCE, "--add", "--name", ODD_NAME, "--json")
        while not change.done():  # a cut stream raises
            chunks = list(send(client, QUESTION, tokens=300, stream=True).parse())
            assert chunks[-1].choices[0].finish_reason == "length"
    status = json_of(change.result())
    assert pids(status, "chat") == before
    assert [model.id for model in client.models.list()] == ["chat", ODD_NAME]
    assert answer(status, ODD_NAME)


@pytest.mark.parametrize(
    ("extra_args", "message"), [(["--host", "0.0.0.0"], "safe default"), (["--no-such-flag"], "does not accept")]
)
def test_bad_extra_args_are_refused_before_the_service_is_touched(configure, look, extra_args, message):
    before = pids(look(), "chat")
    refusal = configure("models", llamaherd_models=[{"name": "chat", "source": SOURCE, "extra_args": extra_args}])
    assert (refusal.returncode, message in refusal.stderr) == (2, True), refusal.stderr
    assert pids(look(), "chat") == before


def test_a_draft_model_and_a_tensor_split_serve_when_pinned(configure):
    plan = {"split": "tensor", "speculation": "draft"}
    entry = {"name": "chat", "source": SOURCE, "draft": OTHER_SOURCE, "plan": plan}
    status = json_of(configure("models", llamaherd_models=[entry]))
    assert status["models"][0]["layout"].startswith("tensor split")
    assert status["models"][0]["layout"].endswith("draft speculation")
    assert "Paris" in answer(status)


def test_bench_asks_first_and_measures_three_arrangements(configure, llamaherd, look):
    entry = {"name": "chat", "source": SOURCE, "plan": {"split": "none", "speculation": "none"}}
    assert json_of(configure("models", llamaherd_models=[entry]))["healthy"]
    assert llamaherd("bench").returncode == 2
    bench = json_of(llamaherd("bench", "--yes", "--rounds", "1", "--users", "2", "--json"))
    assert all(bench[name][key] > 0 for name in ("plan", "best_single", "stock") for key in ("decode_tps", "total_tps"))
    assert "controller/CPU + node2/CPU" in bench["stock"]["layout"]
    assert "Paris" in answer(look())


def test_the_service_comes_back_when_a_benchmark_is_killed(lab, look):
    command = [sys.executable, "-m", "llamaherd", "bench", "--yes", "-i", lab.folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as bench:
        next(line for line in bench.stderr if "stock" in line)
        eventually(lambda: lab.exec("node2", "pgrep -x ggml-rpc-server").stdout)
        playbook = subprocess.run(["pgrep", "-P", str(bench.pid)], capture_output=True, check=True).stdout
        bench.kill()
        os.kill(int(playbook), signal.SIGKILL)
    assert not look()["healthy"]
    eventually(
        lambda: subprocess.run(["pgrep", "-f", f"ansible-playbook.*{lab.folder}"], check=False).returncode == 1,
        seconds=10,
    )
    eventually(lambda: look()["healthy"] and not lab.output("node2", "pgrep -x ggml-rpc-server"))


def test_a_paused_controller_keeps_the_gateway_and_neither_move_measures(lab, llamaherd, look):
    before, paused = look(), llamaherd("pause", "controller", "--json")
    assert {it["host"] for it in json_of(paused)["services"]} == {"node2"}
    assert not lab.output("controller", "pgrep -x llama")
    assert "Paris" in answer(look())
    resumed = llamaherd("resume", "controller", "--json")
    assert json_of(resumed)["models"][0]["groups"] == before["models"][0]["groups"]
    assert "trying" not in paused.stderr + resumed.stderr


def test_with_a_public_address_the_gateway_hides_behind_a_tunnel(lab, llamaherd):
    # The address only has to be on an interface; nothing is ever sent to it.
    lab.exec("controller", "ip address add 192.0.0.9/32 dev eth0")
    status = json_of(llamaherd("up", "--json"))
    assert status["endpoint"].startswith("http://127.0.0.1:")
    assert set(lab.exec("controller", "ss -Hltn sport = 8080 | awk '{print $4}'").stdout.split()) == {"127.0.0.1:8080"}
    assert "Paris" in answer(status)
    assert llamaherd("down").returncode == 0
    with pytest.raises(openai.APIConnectionError):
        answer(status)


def test_opting_in_to_a_public_gateway_takes_tls(lab, configure, llamaherd):
    refusal = configure("gateway", gateway_public=True)
    assert (refusal.returncode, "gateway_tls_pem" in refusal.stderr) == (2, True), refusal.stderr
    subject = f"-subj /CN=gateway -addext subjectAltName=IP:{lab.addresses['controller']}"
    make = f"openssl req -x509 -nodes -newkey rsa:2048 {subject} -keyout api.pem -out api.crt"
    certificate = lab.exec("controller", f"cd /etc; {make}; tee -a api.pem < api.crt").stdout
    status = json_of(configure("gateway", gateway_public=True, gateway_tls_pem="/etc/api.pem"))
    assert status["endpoint"] == f"https://{lab.addresses['controller']}:8080/v1"
    trusting = openai.DefaultHttpxClient(verify=ssl.create_default_context(cadata=certificate))
    assert "Paris" in answer(status, http_client=trusting)
    assert llamaherd("run", QUESTION[0]["content"]).stdout.strip()
    assert llamaherd("down").returncode == 0
