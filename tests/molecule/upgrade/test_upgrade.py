"""The tests run in order. The release comes from this repository's history, so the clone must not be shallow."""

import json
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.faults import DATA, SOURCE, engines, write_variables
from support.jobs import Job, assert_each_answered_once, await_answers, write_prompts
from support.one_machine import CHECKOUT
from support.serving import answer, json_of

from llamaherd.cluster.folder import user_cache

RELEASE = "33609dd"
SECOND_SOURCE = SOURCE.replace("Q8_0", "Q4_0")
PROMPTS = 150
# With AMX the release serves only if it is given these flags, and today's build for it is another.
HAS_AMX = "amx_tile" in Path("/proc/cpuinfo").read_text()
AMX_OPTIONS = {"cpu": {"CMAKE_CXX_FLAGS": "-DGGML_BACKEND_DL -fno-tree-dse -fno-dse"}}


@pytest.fixture(scope="module")
def released():
    """Its own script, which installs its own dependencies."""
    folder = user_cache() / "releases" / RELEASE
    folder.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return [folder / "scripts" / "llamaherd"]


def measurements(lab):
    return [json.loads(lab.output("controller", f"cat {DATA}/state/{name}.json")) for name in ("calibration", "tuned")]


def stored(listing):
    return {it["source"]: (it["id"], it["bytes"], it["modified"]) for it in listing}


@pytest.fixture(scope="module")
def before(lab, released, tmp_path_factory):
    def old(*arguments):
        command = [*released, *arguments, "--json", "-i", lab.folder]
        return json_of(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False))

    if HAS_AMX:
        write_variables(lab, "amx", llama_cpp_cmake_options=AMX_OPTIONS)
    old("up")
    # The release can convert for `pull` only if the runtime is named.
    write_variables(lab, "runtime", inference_runtime="systemd")
    old("pull", SECOND_SOURCE)
    old("pause", "node2")
    job = Job(lab, tmp_path_factory.mktemp("job"))
    write_prompts(job.prompts, PROMPTS)
    process = job.start(program=released)
    answered = await_answers(process)
    process.send_signal(signal.SIGINT)
    job.finish(process, expect=1)
    status = old("status")
    assert "Paris" in answer(status)
    assert not lab.output("node1", "grep llamaherd-build /etc/passwd"), "this is not the release's work"
    for name in ("amx", "runtime"):
        (lab.folder / f"group_vars/all/{name}.yml").unlink(missing_ok=True)
    key, models = Path(status["api_key_file"]).read_text(), stored(old("list"))
    return SimpleNamespace(
        status=status, key=key, models=models, measured=measurements(lab), job=job, answered=answered
    )


def test_todays_verbs_read_the_cluster_before_any_up(before, look, llamaherd):
    assert look()["healthy"]
    assert stored(json_of(llamaherd("list", "--json"))) == before.models


@pytest.fixture(scope="module")
def taken_over(before, llamaherd):
    return llamaherd("up", "--json")


def test_the_key_and_the_plan_survive(before, taken_over):
    status = json_of(taken_over)
    assert (status["healthy"], status["findings"]) == (True, [])
    assert Path(status["api_key_file"]).read_text() == before.key
    assert status["models"] == before.status["models"]
    assert "Paris" in answer(status)


def test_nothing_is_fetched_or_measured_again(before, taken_over, lab, llamaherd):
    assert set(before.models) == {SOURCE, SECOND_SOURCE}
    assert stored(json_of(llamaherd("list", "--json"))) == before.models
    assert all(record.keys() - {"format"} for record in before.measured)
    assert measurements(lab) == before.measured
    steps = ["downloading", "converting", "copying", "calibrating", "trying", *["compiling"] * (not HAS_AMX)]
    assert [step for step in steps if step in taken_over.stderr] == []


def test_the_node_stays_paused(taken_over, lab):
    assert [text.partition(",")[0] for text in json_of(taken_over)["absent"]] == ["node2 is paused"]
    assert not engines(lab, "node2")


@pytest.mark.usefixtures("taken_over")
def test_the_batch_resumes(before):
    assert before.answered <= before.job.run()["answered_earlier"] < PROMPTS
    assert_each_answered_once(before.job.output, PROMPTS)


@pytest.mark.usefixtures("taken_over")
def test_reset_cleans_whole_also_the_node_that_only_the_release_has_touched(lab, llamaherd):
    assert lab.output("node2", f"ls {DATA}")
    json_of(llamaherd("reset", "--yes", "--models", "--json"))
    traces = "find /var/lib /etc/systemd/system /srv -path /srv/llamaherd -prune -o -path '*llamaherd*' -print"
    for host in lab.addresses:
        assert not lab.output(host, f"{traces} -o -path '/srv/upgrade*' -print; grep llamaherd /etc/passwd"), host
