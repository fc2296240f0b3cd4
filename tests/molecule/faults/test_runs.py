"""Runs of `up` that are killed, that meet another, or that bring something broken."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import model_server
from support.faults import (
    DATA,
    REPLICAS,
    SPLIT,
    STORE,
    ends_whole,
    engines,
    pids,
    running_up,
    streaming,
    write_variables,
)
from support.serving import answer, eventually, json_of

ALONE = {**REPLICAS, "context": 8192, "plan": {"devices": ["node1"]}}
SERVE_MODEL = """
server = ModelServer()
server.files["/copy.gguf"] = open(__import__("glob").glob("/var/lib/llamaherd/copies/models/*/*.gguf")[0], "rb").read()
print(server.url, flush=True)
with server:
    __import__("sys").stdin.read()
"""
# Compiling another revision would take ten minutes, so this source copies the installed one.
STAND_IN = """
cmake_minimum_required(VERSION 3.14)
project(stand_in NONE)
foreach(name llama-app ggml-cpu)
    add_custom_target(${name} COMMAND sh -e ${CMAKE_SOURCE_DIR}/make.sh)
endforeach()
add_subdirectory(tools/rpc)
"""


def context_of(status):
    return status["models"][0]["context"]


def engine_of(lab):
    return lab.exec("node1", f"readlink -f {DATA}/llama.cpp/current").stdout.strip()


def stand_in_source(lab, folder, last_step):
    engine = engine_of(lab)
    make = f"mkdir -p bin; cp -P {engine}/l* {engine}/ggml-rpc-server bin; {last_step}"
    rpc = "add_custom_target(rpc ALL COMMAND sh -e ${CMAKE_SOURCE_DIR}/make.sh WORKING_DIRECTORY ${CMAKE_BINARY_DIR})"
    files = {"CMakeLists.txt": STAND_IN, "make.sh": make, "ggml/CMakeLists.txt": "", "tools/rpc/CMakeLists.txt": rpc}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    write_variables(lab, "source", llama_cpp_source=str(folder))


@pytest.fixture
def usual_source_afterwards(lab, serve):
    yield
    (lab.folder / "group_vars/all/source.yml").unlink()
    serve(SPLIT)


def test_a_second_run_is_refused_and_names_the_first(lab, llamaherd, serve):
    serve(SPLIT)
    with running_up(lab, until="llama_cpp") as first:
        os.kill(first, signal.SIGSTOP)
        for refusal in (llamaherd("up"), llamaherd("down"), llamaherd("pull", SPLIT["source"])):
            assert refusal.returncode == 2, refusal.stderr
            assert f"process {first} of {getpass.getuser()}@{socket.gethostname()}" in refusal.stderr
        assert llamaherd("doctor").returncode == 0
    serve(SPLIT)


def test_a_rerun_repairs_deleted_units(lab, serve):
    units = "/etc/systemd/system/llamaherd*.service"
    before = {host: lab.output(host, f"cat {units}") for host in lab.addresses}
    for host in before:
        assert lab.exec(host, f"rm {units}").returncode == 0
    assert "Paris" in answer(serve(SPLIT))
    assert {host: lab.output(host, f"cat {units}") for host in before} == before


def test_another_control_machine_changes_nothing_and_gets_the_same_key(lab, look, tmp_path):
    before = look()
    shutil.copytree(lab.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    command = [sys.executable, "-m", "llamaherd", "up", "--json", "-i", tmp_path / "copy"]
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_STATE_HOME": str(tmp_path / "state")}
    status = json_of(subprocess.run(command, env=environment, capture_output=True, text=True, check=False))
    assert pids(status) == pids(before)
    assert status["api_key_file"] != before["api_key_file"]
    assert Path(status["api_key_file"]).read_text() == Path(before["api_key_file"]).read_text()


def test_killed_in_mid_download(lab, look, serve):
    before, host = look(), lab.remote("node1")
    program = Path(model_server.__file__).read_text().replace("127.0.0.1", lab.addresses["node1"]) + SERVE_MODEL
    shape = "tc qdisc change dev eth0 root handle 1: tbf rate {}mbit burst 256k latency 50ms".format
    with host.start(["python3", "-c", program]) as server:
        entry = {**SPLIT, "source": f"{server.stdout.readline().decode().strip()}/copy.gguf", "context": 1024}
        write_variables(lab, "models", llamaherd_models=[entry])
        lab.remote("node1").shell(shape(20))
        try:
            with running_up(lab, until="downloading"):
                pass
            assert lab.exec("controller", "pkill -KILL -f '[.]download.py'").returncode == 0
        finally:
            lab.remote("node1").shell(shape(1000))
        assert pids(look()) == pids(before)
        assert "Paris" in answer(before)
        status = serve(entry)
    assert context_of(status) == 1024
    assert not lab.output("controller", f"ls {STORE}/downloads")


@pytest.mark.usefixtures("usual_source_afterwards")
def test_killed_in_mid_build(lab, look, serve, tmp_path):
    before = serve(SPLIT)
    stand_in_source(lab, tmp_path, "while [ ! -e /run/go-on ]; do sleep 1; done")

    def builders():
        return [host for host in ("node1", "node2") if lab.exec(host, "pgrep -x ninja").stdout]

    with running_up(lab, until="configuring"):
        eventually(builders)
    eventually(lambda: not builders())
    assert pids(look()) == pids(before)
    assert "Paris" in answer(before)
    for host in ("node1", "node2"):
        lab.remote(host).shell("touch /run/go-on")
    status = serve(SPLIT)
    assert not set(pids(status).values()) & set(pids(before).values())
    assert "Paris" in answer(status)


@pytest.mark.usefixtures("usual_source_afterwards")
def test_a_revision_that_cannot_serve_gives_way_to_the_previous(lab, llamaherd, look, tmp_path):
    before = look()
    (tmp_path / "llama").write_text(f'#!/bin/sh\ncase $* in *--port*) exit 3; esac; exec {engine_of(lab)}/llama "$@"')
    stand_in_source(lab, tmp_path, 'cat "$(dirname "$0")/llama" > bin/llama')
    result = llamaherd("up")
    assert result.returncode == 1, result.stderr
    assert "exited with status 3" in result.stderr
    status = look()
    assert status["healthy"], status["problems"]
    assert [it["name"] for it in status["services"]] == [it["name"] for it in before["services"]]
    assert "Paris" in answer(status)


def test_a_model_that_does_not_load_never_displaces_the_previous(lab, llamaherd, look, tmp_path):
    before, listed = look(), (lab.folder / "group_vars/all/models.yml").read_bytes()
    weights = lab.remote("node1").run(["sh", "-c", f"cat {DATA}/copies/models/*/*.gguf"])
    (tmp_path / "broken.gguf").write_bytes(weights.replace(b"blk.7.attn_norm.weight", b"blk.7.attn_nurm.weight", 1))
    result = llamaherd("up", str(tmp_path / "broken.gguf"))
    assert result.returncode == 1, result.stderr
    assert "blk.7.attn_norm.weight" in result.stderr
    assert pids(look()) == pids(before)
    assert (lab.folder / "group_vars/all/models.yml").read_bytes() == listed


def test_killed_while_the_new_plan_loads_beside_the_old(lab, look, serve):
    before = look()
    write_variables(lab, "models", llamaherd_models=[{**SPLIT, "context": 512}])
    with running_up(lab, until="starting chat"):
        eventually(lambda: len(engines(lab, "node2")) == 2)
    assert "Paris" in answer(before)
    assert context_of(serve({**SPLIT, "context": 512})) == 512
    assert [len(engines(lab, host)) for host in ("node1", "node2")] == [1, 1]


def test_killed_just_after_the_switch(lab, look, serve):
    def applied_context():
        plan = json.loads(lab.exec("controller", f"cat {DATA}/state/plan.json").stdout)
        return plan["models"]["chat"]["report"]["context"]

    before = serve(SPLIT)
    write_variables(lab, "models", llamaherd_models=[ALONE])
    with streaming(before, tokens=4000), running_up(lab, until="starting chat"):
        eventually(lambda: applied_context() == 8192)
    assert "Paris" in answer(before)
    eventually(lambda: not engines(lab, "node2"))
    status = look()
    assert status["healthy"], status["problems"]
    assert "Paris" in answer(status)
    assert pids(serve(ALONE)) == pids(status)


def test_without_room_for_both_the_outage_is_announced_and_a_kill_brings_the_old_back(lab, serve, recovered):
    before, larger = recovered(), {**ALONE, "users": 5}
    write_variables(lab, "models", llamaherd_models=[larger])
    with running_up(lab, until="'chat' is out of service"):
        eventually(lambda: str(pids(before)["node1", "head"]) not in engines(lab, "node1"))
    recovered()
    assert serve(larger)["models"][0]["users"] == 5


def test_a_switch_lets_running_answers_finish(serve):
    status = serve(REPLICAS)
    with streaming(status, tokens=1500) as stream, ThreadPoolExecutor() as pool:
        reading = pool.submit(ends_whole, stream)
        assert context_of(serve({**REPLICAS, "context": 2048})) == 2048
        assert reading.result()
