"""The CLI and its playbooks on one machine alone, with a store of made-up models. Nothing is built or served."""

import os
import subprocess
import sys

import pexpect
import pytest
from support import tiny_models
from support.model_server import ModelServer
from support.serving import json_of

NASTY = "\x1b]0;title\x07[red]{{ 7 * 7 }}"


class Machine:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "cache/llamaherd/store"
        folders = {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")}
        self.environment = os.environ | folders

    def run(self, *arguments):
        command = [sys.executable, "-m", "llamaherd", *arguments]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(
            command, cwd=self.folder, env=self.environment, check=options.pop("check", False), **options
        )


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine"))
    (machine.folder / "other").mkdir()
    metadata = {"general.license": NASTY, "tokenizer.ggml.eos_token_id": 2}
    files = [tiny_models.write(machine.folder / "{{ 7 }} $(it's).gguf", metadata=metadata)]
    files += [tiny_models.write(machine.folder / path, seed=1) for path in ("twin.gguf", "other/twin.gguf")]
    result = machine.run("pull", *files)
    assert result.stdout == "pulled {{ 7 }} $(it's)\npulled twin\npulled twin\n", result.stderr
    return machine


def test_list_is_newest_first_and_starts_no_playbook(machine):
    header, *rows = machine.run("list").stdout.splitlines()
    assert header.split()[:4] == ["NAME", "ID", "SIZE", "MODIFIED"]
    assert [row.split("   ")[0] for row in rows] == ["twin", "twin", "{{ 7 }} $(it's)"]
    assert json_of(machine.run("ps", "--json")) == []
    assert [log.name for log in machine.folder.glob("cache/llamaherd/local/*.log")] == ["pull.log"]


def test_show_reads_the_header_and_its_text_stays_text(machine):
    shown = json_of(machine.run("show", "{{ 7 }} $(it's)", "--json"))
    expected = {"architecture": "llama", "quantization": "F16", "context_length": 32768, "embedding_length": 256}
    assert shown == shown | expected | {"parameters": 3410176, "stop_tokens": ["</s>"]}
    drawn = machine.run("show", "{{ 7 }} $(it's).gguf").stdout
    assert ("]0;title[red]{{ 7 * 7 }}" in drawn, "\x1b" in drawn, "3.4M" in drawn) == (True, False, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "twine"], "no model 'twine'. Did you mean 'twin'?"),
        (["rm", "twin"], "2 stored models are called 'twin'. Give the id"),
        (["stop", "twin.gguf"], "No model 'twin.gguf' is served or listed"),
    ],
)
def test_an_unknown_or_unclear_name_is_refused(machine, arguments, message):
    result = machine.run(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_rm_keeps_a_file_until_its_last_name_is_gone(machine):
    first, second, __ = (it["id"] for it in json_of(machine.run("list", "--json")))
    assert machine.run("rm", first).stdout == "deleted twin\n"
    assert json_of(machine.run("show", "twin", "--json"))["id"] == second
    assert machine.run("rm", "twin").returncode == 0
    assert len(list(machine.store.rglob("*.gguf"))) == 1


def test_a_download_shows_a_bar_on_a_terminal(machine, tmp_path):
    with ModelServer() as server:
        server.files["/web.gguf"] = tiny_models.write(tmp_path / "m.gguf").read_bytes()
        server.may_finish.clear()
        arguments = ["-m", "llamaherd", "pull", f"{server.url}/web.gguf"]
        environment = machine.environment | {"TERM": "xterm", "PYTHONUTF8": "1"}
        with pexpect.spawn(sys.executable, arguments, env=environment, encoding="utf-8", timeout=120) as terminal:
            terminal.expect(r"━.* (49|50)% of 7 MiB")
            server.may_finish.set()
            terminal.expect("pulled web")
