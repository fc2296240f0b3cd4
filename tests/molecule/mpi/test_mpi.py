"""The tests run in order, beside a served model."""

import json
import re
import signal
from pathlib import Path

import pytest
import yaml
from support.jobs import (
    Job,
    assert_each_answered_once,
    await_answers,
    await_line,
    faraway_clock,
    records,
    text,
    write_prompts,
)
from support.serving import answer, eventually, json_of

NODES = ["node1", "node2", "node3"]
MODEL = {"name": "chat", "source": "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0", "context": 512}
UNIT = "llamaherd@job-ranks.service"
IN_JOB = f"grep -l {UNIT} /proc/[0-9]*/cgroup 2>/dev/null | cut -d/ -f3"


@pytest.fixture
def job(lab, tmp_path):
    return Job(lab, tmp_path)


@pytest.fixture
def set_model(lab):
    path = Path(lab.folder, "group_vars/all/models.yml")
    before = path.read_text()
    yield lambda **entry: path.write_text(
        yaml.safe_dump(yaml.safe_load(before) | {"llamaherd_models": [MODEL | entry]})
    )
    path.write_text(before)


def processes(lab, host):
    """Their names by their numbers."""
    lines = lab.exec(host, f'for pid in $({IN_JOB}); do ps -o pid=,comm= "$pid"; done').stdout.splitlines()
    return dict(line.split(None, 1) for line in lines)


def kill(lab, host, name):
    pids = [pid for pid, command in processes(lab, host).items() if command.startswith(name)]
    assert lab.exec(host, f"kill -9 {max(pids, key=int)}").returncode == 0


def assert_nothing_is_left(lab, nodes=tuple(NODES)):
    assert eventually(lambda: not any(processes(lab, host) for host in ["controller", *nodes]))
    assert eventually(lambda: not any("18400" in lab.output(host, "nft list ruleset") for host in nodes))


def can_connect(lab, source, host, port):
    return not lab.exec(source, f"timeout 1 bash -c ': > /dev/tcp/{lab.addresses[host]}/{port}'").returncode


def test_replicas_answer_beside_the_service_and_outlive_the_command(lab, job, llamaherd, look):
    write_prompts(job.prompts, 300)
    served = look()["services"]
    first = job.start()
    await_answers(first)
    first.kill()
    first.communicate()
    running = processes(lab, "node2")
    assert {"prted", "llama"} <= set(running.values())
    assert "prterun" in processes(lab, "controller").values()
    for pid in running:
        status = lab.exec("node2", f"ps -o user:20= {pid}; cat /proc/{pid}/status").stdout
        assert re.match(r"llamaherd\n.*CapBnd:\s0+\n.*NoNewPrivs:\s1", status, re.DOTALL)
    for host in ("controller", "node2"):
        ports = set(re.findall(r"(?<!127\.0\.0\.1):(\d+) ", lab.exec(host, "ss -Hltn").stdout)) - {"22", "8080"}
        assert {"18401", "18402"} <= ports
        assert not [port for port in ports if can_connect(lab, "outsider", host, port)]
    assert can_connect(lab, "outsider", "node2", 22)
    refusal = llamaherd("up")
    assert (refusal.returncode, "a batch job is running" in refusal.stderr) == (2, True)

    result = job.run()
    assert_each_answered_once(job.output, 300)
    assert result["answered_earlier"] == 0, "the second command should have found the job running, or finished"
    assert set(result["shares"]) == {f"{node}/CPU" for node in NODES}
    assert [it["pid"] for it in look()["services"]] == [it["pid"] for it in served]
    assert_nothing_is_left(lab)
    assert not lab.output("controller", "ls /var/lib/llamaherd/batches")

    answers = job.output.read_bytes()
    assert job.run()["state"] == "done_before"
    assert "is not the whole result" in job.run("--context", "256", "-m", "owner/other", expect=2)
    assert job.output.read_bytes() == answers


def test_it_resumes_after_ctrl_c_a_killed_rank_and_a_lost_node(lab, job):
    write_prompts(job.prompts, 300)
    process = job.start()
    await_answers(process)
    process.send_signal(signal.SIGINT)
    assert "The job was stopped" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)

    process = job.start()
    await_answers(process)
    kill(lab, "node2", "python")
    assert "same command again" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)

    process = job.start()
    stored = await_answers(process)
    lab.stop("node3")
    try:
        assert "same command again" in job.finish(process, expect=1)
        assert not job.output.exists()
        assert_nothing_is_left(lab, NODES[:2])
        result = job.run()
    finally:
        lab.start("node3")
    assert stored <= result["answered_earlier"] < 300
    assert_each_answered_once(job.output, 300)


def test_a_split_model_survives_its_worker_and_resumes_without_a_node(lab, job, set_model):
    write_prompts(job.prompts, 80)
    set_model(plan={"split": "layer", "head": "node1", "devices": ["node1", "node3"]})
    process = job.start()
    stored = await_answers(process)
    assert not can_connect(lab, "node2", "node3", 21000)
    assert can_connect(lab, "node1", "node3", 21000)
    (head,) = (pid for pid, name in processes(lab, "node1").items() if name == "llama")
    seen = lab.exec("node1", f"ps -o args= {head}; cat /proc/{head}/maps").stdout
    assert ("--rpc" in seen, "libmpi" in seen) == (True, False), "MPI only launches a llama.cpp built without it"
    kill(lab, "node3", "ggml-rpc")
    while await_answers(process) < stored + 12:
        pass
    lab.stop("node3")
    try:
        job.finish(process, expect=1)
        result = job.run()
    finally:
        lab.start("node3")
    assert_each_answered_once(job.output, 80)
    assert {frozenset(name.split(" + ")) for name in result["shares"]} == {
        frozenset(["node1/CPU", "node3/CPU"]),
        frozenset(["node1/CPU", "node2/CPU"]),
    }


def test_the_playbook_runs_a_spreadsheet_whose_long_prompt_fails_alone(site, tmp_path):
    prompts, output = tmp_path / "my prompts.csv", tmp_path / "answers.jsonl"
    rows = ["\ufeffid;Prompt", "short;What is the capital of France?", f"long;{'word ' * 2000}"]
    prompts.write_text("\r\n".join(rows))
    files = {"inference_batch_input": str(prompts), "inference_batch_output": str(output)}
    settings = json.dumps({"inference_mode": "mpi", "inference_batch_max_tokens": 16, **files})
    site("--check", "-e", settings)
    assert not output.exists()
    site("-e", settings)
    short, long = records(output)
    assert (short["custom_id"], short["error"], bool(text(short))) == ("short", None, True)
    assert (long["response"]["status_code"], long["error"]["code"]) == (400, "exceed_context_size_error")


def test_a_service_that_fills_the_nodes_is_paused_only_with_consent(lab, job, llamaherd, look, set_model):
    write_prompts(job.prompts, 200)
    set_model(context=8192, users=6, plan={"replicas": 2})
    assert json_of(llamaherd("up", "--json"))["healthy"]
    limit = "--limit=controller,node1,node2"
    assert "--yes" in job.run(limit, expect=2)
    assert look()["healthy"]
    process = job.start(limit, "--yes")
    await_answers(process)
    assert lab.exec("node1", "pgrep -xc llama").stdout == "1\n"
    assert not look()["healthy"]
    job.finish(process)
    assert_each_answered_once(job.output, 200)
    assert eventually(lambda: look()["healthy"])
    assert "Paris" in answer(look())


def test_outside_its_window_a_job_gives_the_nodes_back_and_later_goes_on_by_itself(lab, job, look):
    """The service still fills the nodes. The window is closed for one minute of the day."""
    write_prompts(job.prompts, 5000)
    options = ("--limit=controller,node1,node2", "--yes")
    with faraway_clock(lab, "controller") as clock:
        window = f"{clock(3)}-{clock(2)}"
        process = job.start(*options, f"--window={window}")
        await_answers(process)
    assert not look()["healthy"]
    stored = int(await_line(process, rf"^(\d+) of 5000 answered, waiting for {window} .* FAR")[1])
    process.kill()
    process.communicate()
    eventually(lambda: look()["healthy"])
    assert "prted" in processes(lab, "node1").values()
    assert "llama" not in processes(lab, "node1").values()

    eventually(lambda: "llama" in processes(lab, "node1").values())
    assert lab.exec("node1", "pgrep -xc llama").stdout == "1\n"
    process = job.start(*options)
    await_line(process, rf"keeps its hours \({window}\)")
    while await_answers(process) <= stored:
        pass
    process.send_signal(signal.SIGINT)
    assert "The job was stopped" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)
    eventually(lambda: look()["healthy"])
    assert not lab.output("node1", "pgrep -f 'make-[r]oom'")
