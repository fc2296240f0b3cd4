"""A head's flags and its supervisor, against the real llama.cpp."""

import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from support import tiny_models
from support.impostor import impostor
from support.planned import nodes_of, services_for
from support.serving import eventually

from llamaherd.errors import HerdError, Refusal
from llamaherd.models import catalog
from llamaherd.models.details import details
from llamaherd.models.gguf import read_header
from llamaherd.node import web
from llamaherd.node.service import Home, write_text
from llamaherd.planning.plan import Request
from llamaherd.planning.planner import candidates
from llamaherd.remote.host import Remote
from llamaherd.remote.programs import node_program
from llamaherd.remote.store import StoredFile
from llamaherd.remote.transfer import File
from llamaherd.scheduler.commands import check_extra_args
from llamaherd.scheduler.replica import Served

# What a head is given that is neither a safe default nor a part of its memory plan, or that has no opposite.
MAY_BE_OVERRIDDEN = {"--batch-size", "--threads-batch", "--flash-attn", "--metrics", "--offline", "--no-log-timestamps"}


def is_refused(flag):
    try:
        check_extra_args("chat", [flag])
    except Refusal:
        return True
    return False


def planned_head(path):
    nodes = nodes_of({"name": "pi", "memory_gib": 8, "memory_gb_per_s": 17, "cores": 1})
    (group,) = candidates(Request("chat", catalog.describe(str(path)), 256), nodes)[0]
    return services_for(Served("chat", 256, [StoredFile(str(path), 1, "")]), group)["head", "pi"]


def test_no_other_spelling_of_a_guarded_flag_gets_through(engine, small_model):
    usage = subprocess.run([engine / "llama", "serve", "--help"], capture_output=True, text=True, check=False).stdout
    options = [re.findall(r"-[\w.-]+", line) for line in re.findall(r"^-[\w.-]+(?:, +-[\w.-]+)*", usage, re.MULTILINE)]
    assert len(options) > 200
    for flags in (flags for flags in options if any(map(is_refused, flags))):
        switches_on = [flag for flag in flags if not re.match("--?no-", flag) and flag != "--slots"]
        spellings = [*switches_on, *(flag[:2] + flag[2:].replace("-", "_") for flag in switches_on)]
        assert all(is_refused(flag) and is_refused(f"{flag}=1") for flag in spellings), flags
    ours = set(planned_head(small_model)["argv"]) - MAY_BE_OVERRIDDEN
    assert [flags for flags in options if ours & set(flags) and not any(map(is_refused, flags))] == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Head:
    """The planned service, moved to loopback and run by llamaherd-node."""

    def __init__(self, folder, engine):
        self.home, self.engine = Home(folder), engine
        self.remote, self.process = Remote("pi", data_dir=str(folder)), None
        for file, content in ((self.home.program, node_program(sys.executable)), (self.home.key_file, b"key")):
            file.parent.mkdir()
            file.write_bytes(content)
            file.chmod(0o700)

    def start(self, model, **changes):
        moves = {"10.0.0.2": "127.0.0.1", "18100": str(free_port()), "/engine/llama": f"{self.engine}/llama"}
        moves["/secrets/api_key"] = str(self.home.key_file)
        service = planned_head(model)
        argv = [moves.get(word, word) for word in service["argv"]]
        self.service = service | {"argv": argv, "address": "127.0.0.1", "port": int(moves["18100"])} | changes
        write_text(self.home.service_file(service["name"]), json.dumps(self.service))
        self.process = self.remote.start([self.remote.node_program, "run", service["name"], "--attached"])

    def wait(self):
        self.remote.node("wait", services=[self.service])

    def state(self):
        return self.home.state(self.service["name"])


@pytest.fixture
def head(tmp_path, engine):
    head = Head(tmp_path, engine)
    yield head
    head.process.communicate()


def test_a_head_names_the_worker_that_is_down_and_serves_nothing_without_it(head, small_model):
    head.start(small_model, workers=[{"node": "attic", "url": f"http://127.0.0.1:{free_port()}", "min_resident": 0}])
    assert "the worker on attic" in eventually(lambda: head.state().get("detail"))
    assert (head.state()["state"], head.state()["engine_pid"]) == ("waiting", None)


def test_a_device_that_got_no_layers_fails_the_start(head, tmp_path):
    head.start(tiny_models.write(tmp_path / "m.gguf"), proofs={"attic/CPU": r"RPC0\S+ model buffer size"})
    with pytest.raises(HerdError, match=r"^pi: .*put no layers on attic/CPU"):
        head.wait()


def test_a_crash_is_reported_with_its_host_and_signal_and_stays_on_record(head, tmp_path):
    head.start(tiny_models.write(tmp_path / "m.gguf"))
    head.wait()
    os.kill(head.state()["engine_pid"], signal.SIGBUS)
    assert head.process.wait() == 1
    with pytest.raises(
        HerdError, match=r"^pi: .*ended by SIGBUS. That was while it was running, and it logged no error.$"
    ):
        head.wait()
    head.process = head.remote.start([head.remote.node_program, "run", head.service["name"], "--attached"])
    eventually(lambda: head.state()["state"] == "ready")
    assert "SIGBUS" in head.remote.node("status")["services"][head.service["name"]]["crash"]


def test_a_load_that_fails_is_reported_with_the_line_that_says_why(head, tmp_path):
    model = tiny_models.write(tmp_path / "m.gguf")
    model.write_bytes(model.read_bytes().replace(b"blk.0.attn_norm", b"blk.0.attn_nurm"))
    head.start(model)
    with pytest.raises(HerdError, match=r"exited with status 1:\nE .*blk.0.attn_norm.weight") as failure:
        head.wait()
    assert all(line.startswith("E ") for line in str(failure.value).splitlines()[1:])


def test_a_damaged_model_is_not_loaded_until_it_is_repaired(head, tmp_path):
    model = tiny_models.write(tmp_path / "m.gguf")
    whole = model.read_bytes()
    assert File(head.remote, str(model), len(whole), hashlib.sha256(whole).hexdigest()).is_whole()
    model.write_bytes(whole[:-4096] + b"\xff" * 4096)
    head.start(model)
    with pytest.raises(HerdError, match=r"m.gguf is damaged. Run `llamaherd up`"):
        head.wait()
    assert head.state()["engine_pid"] is None
    model.write_bytes(whole)
    eventually(lambda: head.state()["state"] == "ready")


def test_another_program_on_the_heads_port_is_not_taken_for_it(head, tmp_path):
    with impostor() as (port, heard):
        head.start(tiny_models.write(tmp_path / "m.gguf"), port=port, start_seconds=3)
        with pytest.raises(HerdError, match="did not load within"):
            head.wait()
    assert heard == []


@pytest.mark.parametrize("load_completed", [True, False])
def test_a_workers_cache_survives_a_restart_unless_a_load_was_cut_short(head, engine, small_model, load_completed):
    port, control_port = free_port(), free_port()
    argv = [f"{engine}/ggml-rpc-server", "--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--cache"]
    worker = {"role": "worker", "argv": argv, "port": port, "control_port": control_port}
    head.start(small_model, **worker)
    head.wait()
    load = [engine / "llama", "completion", "-m", small_model, "--rpc", f"127.0.0.1:{port}", "-ngl", "all", "-t", "1"]
    subprocess.run([*load, "-c", "256", "-n", "1", "-no-cnv", "-p", "a"], capture_output=True, check=True)
    cached = list(head.home.run_dir(head.service["name"]).glob("rpc/*"))
    assert cached
    if load_completed:
        assert web.ask(f"http://127.0.0.1:{control_port}/loaded")
    head.process.communicate()
    head.start(small_model, **worker)
    head.wait()
    assert {file.exists() for file in cached} == {load_completed}


def test_llama_cpp_stops_at_the_stop_tokens_that_show_gives(head, small_model):
    head.start(small_model)
    head.wait()
    log = (head.home.run_dir(head.service["name"]) / "log").read_text()
    with small_model.open("rb") as file:
        header = read_header(file.read, small_model.stat().st_size, "model", with_words=True)
    ours = details(catalog.describe(str(small_model)), header)["stop_tokens"]
    assert ours == ["<|im_end|>", "<|endoftext|>"]
    assert set(ours) <= set(re.findall(r"EOG token += \d+ '(.*)'", log))
