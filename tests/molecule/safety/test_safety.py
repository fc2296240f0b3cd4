"""The tests run in order, and all but the last leave the cluster serving."""

import contextlib
import hashlib
import io
import json
import os
import platform
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from support.faults import SOURCE, hosts_of, running_up
from support.impostor import impostor
from support.jobs import Job, await_line, write_prompts
from support.miscompiled import CRASH, miscompile
from support.serving import answer, eventually, json_of

DATA, STORE = "/opt/ai", "/srv/safety"
OVERWRITE = "head -c 4096 /dev/zero | tr '\\0' '\\377' | dd of={} bs=4096 seek=20000 conv=notrunc status=none"


def start(lab, *arguments):
    command = [sys.executable, "-m", "llamaherd", *arguments, "-i", lab.folder]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def users_of(lab, host, pattern):
    return set(lab.output(host, f"for pid in $(pgrep -f '{pattern}'); do ps -o user:20=,comm= $pid; done").splitlines())


@pytest.fixture
def head(look):
    (service,) = look()["services"]
    return service


def test_pull_converts_without_root_and_leaves_nothing_running_when_it_is_killed(lab, llamaherd):
    source = SOURCE.replace("Q8_0", "Q5_0")
    lab.remote("controller").run(["rm", "-rf", f"{DATA}/converter"])
    with start(lab, "pull", source) as pull:
        for pattern in ("[p]ip install", "[c]onvert_hf"):
            seen = eventually(lambda: [it for it in users_of(lab, "controller", pattern) if "python" in it], 600)  # noqa: B023
            assert {it.split()[0] for it in seen} == {"llamaherd-build"}
        assert "another run is changing this cluster" in llamaherd("rm", "chat").stderr
        pull.kill()
    eventually(lambda: subprocess.run(["pgrep", "-f", f"pull.yml.*{lab.folder}"], check=False).returncode == 1, 5)
    eventually(lambda: not users_of(lab, "controller", "[c]onvert_hf"), 5)
    assert json_of(llamaherd("pull", source, "--json"))[0]["fetched"]
    assert not lab.output("controller", f"find {STORE} ! -user root")


def test_a_folder_that_others_may_write_to_is_refused(lab, llamaherd):
    lab.remote("node1").run(["chmod", "o+w", "/opt"])
    try:
        for verb in (["up"], ["doctor"]):
            result = llamaherd(*verb)
            assert result.returncode == 2
            assert "node1: /opt is writable by every user" in result.stdout + result.stderr
    finally:
        lab.remote("node1").run(["chmod", "o-w", "/opt"])


def test_a_damaged_model_is_found_in_the_store_and_on_its_head(lab, llamaherd, look, head):
    copy = lab.output(head["host"], f"ls {DATA}/copies/models/*/model.gguf").strip()
    original = copy.replace(f"{DATA}/copies", STORE)
    whole = lab.output("controller", f"sha256sum < {original}")
    lab.remote("controller").shell(OVERWRITE.format(original))
    lab.remote(head["host"]).shell(f"{OVERWRITE.format(copy)}; systemctl restart llamaherd@{head['name']}")
    eventually(lambda: f"{copy} is damaged" in " ".join(look()["problems"]))
    assert f"{original} is damaged" in llamaherd("doctor").stderr
    assert "Paris" in answer(json_of(llamaherd("up", "--json")))
    assert (
        lab.output(head["host"], f"sha256sum < {copy}") == lab.output("controller", f"sha256sum < {original}") == whole
    )


@pytest.mark.parametrize("size", ["0", "$(($(stat -c %s $file) / 2))"], ids=["empty", "halved"])
def test_every_record_is_rebuilt_with_the_key_and_the_pause(lab, llamaherd, look, size):
    key = Path(json_of(llamaherd("pause", "node2", "--json"))["api_key_file"]).read_text()
    cut = f"cd {DATA}; for file in {{}}; do truncate -s {size} $file; done"
    lab.remote("node1").shell(cut.format("committed.json services/*-head-* run/*/state.json llama.cpp/current/*.json"))
    assert "committed.json is damaged" in " ".join(look()["findings"])
    lab.remote("controller").shell(cut.format("state/plan.json state/secrets.json state/gateway.json committed.json"))
    for verb in ("status", "list", "ps"):
        result = llamaherd(verb)
        assert (result.returncode, "plan.json is damaged. Run `llamaherd up`" in result.stderr) == (2, True)
    status = json_of(llamaherd("up", "--json"))
    assert (status["healthy"], status["findings"], len(status["absent"])) == (True, [], 1)
    assert Path(status["api_key_file"]).read_text() == key
    assert "Paris" in answer(status)
    json_of(llamaherd("resume", "node2", "--json"))


@pytest.mark.parametrize(
    ("mishap", "repair"),
    [
        ("systemctl stop llamaherd-gateway", "systemctl start llamaherd-gateway"),
        (
            f"touch {DATA}/lease; systemctl stop llamaherd-gateway",
            f"rm {DATA}/lease; systemctl start llamaherd-gateway",
        ),
        ("ip route add blackhole {head}", "ip route delete blackhole {head}"),
    ],
    ids=["stopped", "during a trial", "no way to the head"],
)
def test_healthy_means_that_a_client_gets_through(lab, look, head, mishap, repair):
    lab.remote("controller").shell(mishap.replace("{head}", head["address"]))
    try:
        assert not look()["healthy"]
    finally:
        lab.remote("controller").shell(repair.replace("{head}", head["address"]))
    assert "Paris" in answer(eventually(lambda: (status := look())["healthy"] and status))


def test_the_key_never_goes_to_a_program_on_the_tunnels_port(lab, llamaherd, look):
    # The address only has to be on an interface; nothing is ever sent to it.
    lab.remote("controller").shell("ip address add 192.0.0.9/32 dev eth0")
    try:
        assert json_of(llamaherd("up", "--json"))["endpoint"].startswith("http://127.0.0.1:")
        assert llamaherd("down").returncode == 0
        with impostor(8080) as (__, heard):
            json_of(llamaherd("up", "--json"))
            lab.remote("controller").shell("systemctl stop llamaherd-gateway")
            assert look()["endpoint"] is None
            assert "Paris" in llamaherd("run", "What is the capital of France?").stdout
        assert heard == []
    finally:
        assert llamaherd("down").returncode == 0
        lab.remote("controller").shell("ip address delete 192.0.0.9/32 dev eth0")
    json_of(llamaherd("up", "--json"))


def test_a_stopped_job_counts_every_answer(lab, tmp_path):
    job = Job(lab, tmp_path)
    write_prompts(job.prompts, 120)
    process = job.start()
    await_line(process, r"answered.*tokens/s")
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    said = job.finish(process, expect=1)
    query = (
        "import sqlite3; print(*sqlite3.connect('answers.sqlite').execute('SELECT count(*) FROM answers').fetchone())"
    )
    count = int(lab.output("controller", f'cd {DATA}/batches/*/work; python3 -c "{query}"'))
    assert f"\n{count} of 120 answers are kept" in said


def test_a_crash_during_calibration_is_a_finding_of_every_up_and_status(lab, llamaherd, look):
    program, settings = f"{DATA}/llama.cpp/current/llama", lab.folder / "group_vars/all/tuning.yml"
    crasher = f'#!/bin/sh\ncase $* in *calibration*) kill -SEGV $$; esac; exec {program}.real "$@"'
    lab.remote("node2").run(["mv", program, f"{program}.real"])
    lab.remote("node2").write(program, crasher.encode(), 0o755)
    settings.write_text("inference_tune_minutes: 0.01\n")
    try:
        results = [llamaherd("up", "--retune", "--yes"), llamaherd("up")]
    finally:
        settings.unlink()
        lab.remote("node2").run(["mv", f"{program}.real", program])
    for text in (*(result.stderr for result in results), " ".join(look()["findings"])):
        assert "failed while it was calibrated. node2: the head crashed." in text
        assert "SIGSEGV" in text
    assert look()["healthy"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="It writes x86 instructions.")
def test_a_miscompiled_build_gives_way_to_a_plainer_one_that_is_built_without_root(lab, look, tmp_path):
    controller = lab.remote("controller")
    key = lab.output("node1", f"ls {DATA}/llama.cpp/parts | grep ^cpu-").rpartition("-")[0]
    record = json.loads(controller.run(["cat", f"{STORE}/builds/{key}.json"]))
    subprocess.run(
        ["tar", "-x", "-C", tmp_path], input=controller.run(["cat", f"{STORE}/{record['name']}"]), check=True
    )
    miscompile(tmp_path / "libggml-cpu.so", CRASH)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.add(tmp_path / "libggml-cpu.so", "libggml-cpu.so")
    content, sha256 = packed.getvalue(), hashlib.sha256(packed.getvalue()).hexdigest()
    record |= {"name": f"builds/{key}-{sha256[:12]}.tar", "size": len(content), "sha256": sha256}
    controller.write(f"{STORE}/{record['name']}", content)
    controller.write(f"{STORE}/builds/{key}.json", json.dumps(record).encode())
    for node in ("node1", "node2"):
        lab.remote(node).run(["rm", f"{DATA}/llama.cpp/current"])

    with start(lab, "up", "--json") as up:
        await_line(up, "compiling cpu")
        compilers = eventually(lambda: users_of(lab, "node1", "[c]c1") | users_of(lab, "node2", "[c]c1"))
        output, __ = up.communicate()
    assert {it.split()[0] for it in compilers} == {"llamaherd-build"}
    assert "Paris" in answer(json.loads(output))
    notes = [
        text for text in look()["findings"] if "The native CPU build failed its check (it was ended by SIGILL" in text
    ]
    assert len(notes) == 2


@contextlib.contextmanager
def vanished(lab, host):
    """Its packets are lost, and no connection is closed."""
    inside = ["podman", "exec", f"{lab.name}-{host}", "nft"]
    subprocess.run(
        [*inside, "table inet gone { chain in { type filter hook input priority -20; drop; }; }"], check=True
    )
    try:
        yield
    finally:
        subprocess.run([*inside, "delete table inet gone"], check=True)


def test_a_host_that_vanishes_ends_the_run_and_frees_the_lock(lab, llamaherd):
    with running_up(lab, until="llama_cpp") as playbook:
        os.kill(playbook, signal.SIGSTOP)
        with vanished(lab, "node2"):
            os.kill(playbook, signal.SIGCONT)
            eventually(lambda: not Path(f"/proc/{playbook}/fd/1").exists(), 150)
            assert hosts_of(json_of(llamaherd("up", "--json"))) == {"node1"}


def test_the_users_files_are_as_they_were_after_a_reset(lab, llamaherd):
    json_of(llamaherd("reset", "--yes", "--models", "--json"))
    for host in lab.addresses:
        after = lab.output(host, f"cd {DATA}; find . -printf '%p %m %u:%g\\n' | sort")
        assert after == lab.output(host, "cat /root/before")
        assert lab.output(host, f"sort -u {DATA}/*/mine.json") == "mine\n"
