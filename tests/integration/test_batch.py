"""A job on one machine alone, without root."""

import signal
import subprocess

from support.jobs import assert_each_answered_once, await_answers, write_prompts
from support.serving import eventually, json_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"


def test_a_job_is_stopped_and_resumed(one_machine):
    folder = one_machine.home / ".cache"
    one_machine.run("--help")  # makes that folder
    prompts, output = write_prompts(folder / "prompts.jsonl", 200), folder / "answers.jsonl"
    output.unlink(missing_ok=True)
    command = ("batch", prompts, output, "--model", MODEL, "--context", "256", "--json")

    process = one_machine.start(*command)
    stored = await_answers(process)
    process.send_signal(signal.SIGINT)
    assert "The job was stopped" in process.communicate()[1]
    assert (process.returncode, output.exists()) == (1, False)
    assert eventually(lambda: subprocess.run(["pgrep", "-f", str(one_machine.state)], check=False).returncode)

    assert stored <= json_of(one_machine.run(*command))["answered_earlier"] < 200
    assert_each_answered_once(output, 200)
