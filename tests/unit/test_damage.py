"""Connections that are cut, records that are damaged, and processes that die."""

import contextlib
import json
import signal

import pytest

from llamaherd.errors import Damaged, HerdError
from llamaherd.node import apply, endings, report
from llamaherd.node.runtimes import Processes
from llamaherd.node.service import Failure, Home
from llamaherd.remote import conda
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records
from llamaherd.scheduler.deployer import api_key

SERVICE = {"name": "chat-head-0123456789ab", "role": "head", "files": []}


def cut_after(tmp_path, count):
    """A stand-in for ssh, whose command sees its input end early."""
    program = tmp_path / "ssh"
    program.write_text(f'#!/bin/sh\nfor command; do :; done; head -c {count} | sh -c "$command"')
    program.chmod(0o700)
    return Remote("pi", [str(program), "pi"])


@pytest.mark.parametrize("count", [0, 10])
def test_a_file_that_arrives_in_part_never_replaces_the_old(tmp_path, count):
    file = tmp_path / "boot" / "cmdline.txt"
    Remote("pi").write(str(file), b"root=/dev/sda2")
    with pytest.raises(HerdError, match=r"pi: .*cmdline.txt did not arrive whole"):
        cut_after(tmp_path, count).write(str(file), b"root=/dev/sda2 cgroup_memory=1")
    assert [(it.name, it.read_bytes()) for it in file.parent.iterdir()] == [("cmdline.txt", b"root=/dev/sda2")]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644, 0o755])
def test_a_file_gets_its_mode(tmp_path, mode):
    Remote("pi").write(str(tmp_path / "file"), b"x", mode)
    assert (tmp_path / "file").stat().st_mode & 0o7777 == mode


def test_private_tools_that_end_between_two_files_are_not_installed(tmp_path, monkeypatch):
    (tmp_path / "made/conda-meta").mkdir(parents=True)
    (tmp_path / "made/conda-meta/python.json").write_text("{}")
    monkeypatch.setattr(conda, "_environment", lambda *__: contextlib.nullcontext(tmp_path / "made"))

    def provide(count):
        conda.provide(conda.Target(cut_after(tmp_path, count), "x86_64", "2.36", ""), ["python"], f"{tmp_path}/python")

    with pytest.raises(HerdError, match="did not arrive whole"):
        provide(3 * 512)  # the folder's header, with its long form
    assert not (tmp_path / "python").exists()
    provide(2**20)
    assert (tmp_path / "python/conda-meta/python.json").exists()


@pytest.fixture(params=[0, 0.5], ids=["empty", "halved"])
def damage(request):
    return lambda path: path.write_bytes(path.read_bytes()[: int(path.stat().st_size * request.param)])


def test_a_damaged_record_is_made_again_or_named_with_its_cure(tmp_path, damage):
    records = Records(Remote("pi"), str(tmp_path))
    assert records.read("a.json", "Delete it.") is None
    records.write("a.json", {"value": "é" * 20})
    damage(tmp_path / "a.json")
    assert records.read("a.json") is None
    with pytest.raises(Damaged, match=r"pi: .*/a.json is damaged. Delete it."):
        records.read("a.json", "Delete it.")


def test_a_damaged_record_never_changes_the_key(tmp_path, damage):
    host = Remote("pi", data_dir=str(tmp_path))
    state = Records(host, f"{tmp_path}/state")
    key = api_key(state)
    damage(tmp_path / "state/secrets.json")
    with pytest.raises(Damaged, match=r"secrets\.json is damaged"):
        api_key(state)
    host.write(f"{tmp_path}/secrets/api_key", f"{key}\n".encode())
    assert api_key(state) == state.read("secrets.json")["api_key"] == key
    assert (tmp_path / "state/secrets.json").stat().st_mode & 0o777 == 0o600


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    apply.apply(home, Processes(home), [SERVICE], commit=True)
    return home


@pytest.mark.parametrize("name", ["committed.json", f"services/{SERVICE['name']}.json"])
def test_a_hosts_two_records_stand_in_for_each_other_and_are_written_anew(home, damage, name):
    whole = (home.path / name).read_bytes()
    damage(home.path / name)
    assert (home.committed(), home.service(SERVICE["name"])) == ([SERVICE], SERVICE)
    assert report.status(home)["damaged"] == [str(home.path / name)]
    assert apply.apply(home, Processes(home), [SERVICE], commit=True)
    assert (home.path / name).read_bytes() == whole


def test_with_both_damaged_the_file_and_the_cure_are_named(home, damage):
    damage(home.committed_file)
    damage(home.service_file(SERVICE["name"]))
    with pytest.raises(Failure, match=rf"{SERVICE['name']}.json is missing or damaged. Run `llamaherd up`"):
        home.service(SERVICE["name"])


def test_a_damaged_state_reads_as_stopped(home, damage):
    file = home.state_file(SERVICE["name"])
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"state": "ready", "pid": 1}))
    damage(file)
    assert report.status(home)["services"][SERVICE["name"]]["state"] == "stopped"


@pytest.mark.parametrize(
    ("status", "text"),
    [(-signal.SIGSEGV, "was ended by SIGSEGV"), (128 + 6, "was ended by SIGABRT"), (255, "exited with status 255")],
)
def test_an_ending_names_its_signal(status, text):
    assert endings.ending(status) == text


def test_a_command_that_is_killed_says_so():
    with pytest.raises(HerdError, match="pi: a command was ended by SIGKILL, probably for lack of memory"):
        Remote("pi").shell("kill -KILL $$")


def test_only_the_lines_that_matter_are_quoted():
    matter = ["E llama_model_load: error loading model: missing tensor", "ggml.c:12: GGML_ASSERT(ne > 0) failed"]
    routine = [
        "I srv  init: failed to find a cache, making one",
        "W the chat template has an error: none",
        "#3 in main",
    ]
    assert endings.last_words([routine[0], matter[0], routine[1], matter[0], matter[1], routine[2]]) == matter
