"""README's first command, from a fresh clone and without root."""

import filecmp
import json
import signal
import subprocess
from pathlib import Path

import openai
import pytest
from support.serving import answer, eventually, json_of

PROMPT = "What is the capital of France?"


@pytest.fixture(scope="module")
def first_run(one_machine):
    one_machine.forget_state()
    before = set(one_machine.clone.rglob("*"))
    return one_machine.run("run", PROMPT), set(one_machine.clone.rglob("*")) - before


def engines_running(machine):
    return subprocess.run(
        ["pgrep", "-f", str(machine.state)], capture_output=True, text=True, check=False
    ).stdout.split()


def test_the_first_run_answers_and_shows_its_progress(first_run):
    result, __ = first_run
    assert "Paris" in result.stdout
    assert all(step in result.stderr for step in ("preflight", "llama_cpp", "inference"))


def test_it_writes_only_to_the_cache_and_state_folders(first_run, one_machine):
    __, added_to_clone = first_run
    assert not added_to_clone
    assert {path.name for path in one_machine.home.iterdir()} == {".cache", ".local"}
    assert [path.name for path in (one_machine.home / ".local").iterdir()] == ["state"]


@pytest.mark.usefixtures("first_run")
def test_the_second_run_starts_no_playbook_and_leaves_nothing_running(one_machine):
    result = one_machine.run("run", PROMPT)
    assert "Paris" in result.stdout
    assert "preflight" not in result.stderr
    assert not engines_running(one_machine)


@pytest.mark.usefixtures("first_run")
def test_up_serves_on_loopback_until_it_is_interrupted(one_machine):
    process = one_machine.start("up")
    try:
        next(line for line in process.stderr if "Serving until" in line)
        status = json_of(one_machine.run("status", "--json"))
        assert status["healthy"]
        assert status["endpoint"].startswith("http://127.0.0.1:")
        assert "Paris" in answer(status)
        with pytest.raises(openai.AuthenticationError):
            answer(status, default_headers={"Authorization": "Bearer wrong"})
        assert "Paris" in one_machine.run("run", PROMPT).stdout
        (running,) = json_of(one_machine.run("ps", "--json"))
        assert "in use" in one_machine.run("rm", running["name"], expect=2).stderr
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0
    assert eventually(lambda: not engines_running(one_machine))
    assert not json_of(one_machine.run("status", "--json"))["healthy"]


@pytest.mark.usefixtures("first_run")
def test_a_refused_model_leaves_the_old_one_in_place(one_machine):
    refusal = one_machine.run("up", str(one_machine.clone / "README.md"), expect=2)
    assert "README.md" in refusal.stderr
    assert "Traceback" not in refusal.stderr
    assert "Paris" in one_machine.run("run", PROMPT).stdout


@pytest.mark.usefixtures("first_run")
def test_a_closed_input_is_an_empty_one(one_machine):
    process = one_machine.start("run", PROMPT, through=["sh", "-c", 'exec "$@" <&-', "sh"])
    assert "Paris" in process.communicate()[0]


@pytest.mark.usefixtures("first_run")
def test_run_rebuilds_a_damaged_plan(one_machine):
    plan = one_machine.state / "data/state/plan.json"
    plan.write_bytes(plan.read_bytes()[:1000])
    for verb in ("status", "list"):
        assert f"{plan} is damaged. Run `llamaherd up`" in one_machine.run(verb, expect=2).stderr
    assert "Paris" in one_machine.run("run", PROMPT).stdout


@pytest.mark.usefixtures("first_run")
def test_run_repairs_a_damaged_model_before_it_answers(one_machine):
    (head,) = json.loads((one_machine.state / "data/committed.json").read_text())["services"]
    source = one_machine.home / ".cache" / "copy.gguf"
    source.write_bytes(Path(head["files"][0]).read_bytes() + b"\0")  # so that it is stored apart
    try:
        one_machine.run("run", "--model", source, PROMPT)
        (head,) = json.loads((one_machine.state / "data/committed.json").read_text())["services"]
        with open(head["files"][0], "r+b") as file:
            file.seek(source.stat().st_size // 2)
            file.write(b"\xff" * 4096)
        result = one_machine.run("run", PROMPT)
        assert ("is damaged" in result.stderr, "Paris" in result.stdout) == (True, True)
        assert filecmp.cmp(source, head["files"][0], shallow=False)
    finally:
        one_machine.run("run", "--model", "starter", PROMPT)
        one_machine.run("rm", source)
        source.unlink()


@pytest.mark.usefixtures("first_run")
def test_stop_ends_an_up_that_serves_in_another_terminal(one_machine):
    process = one_machine.start("up")
    try:
        next(line for line in process.stderr if "Serving until" in line)
        assert one_machine.run("stop", "starter").stdout == "stopped starter\n"
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.communicate()
    assert json_of(one_machine.run("ps", "--json")) == []
