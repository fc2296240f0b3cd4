"""The lock, with real processes. A run is a process that sleeps, and each of its tasks is another, as in Ansible."""

import fcntl
import getpass
import socket
import subprocess
import sys

import pytest

_TASK = """
import sys
from llamaherd.errors import Refusal
from llamaherd.remote import lock
from llamaherd.remote.host import Remote
try:
    lock.hold(Remote("controller", data_dir=sys.argv[1]), int(sys.argv[2]))
    print("held")
except Refusal as refusal:
    print(refusal)
"""


@pytest.fixture
def runs():
    processes = [subprocess.Popen(["sleep", "60"]), subprocess.Popen(["sleep", "60"])]
    yield processes
    for process in processes:
        end(process)


def end(run):
    run.kill()
    run.wait()


def hold(folder, run):
    argv = [sys.executable, "-c", _TASK, folder, str(run.pid)]
    return subprocess.check_output(argv, text=True, timeout=30).strip()


def is_locked(folder):
    with (folder / "lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_second_run_is_refused_and_told_of_the_first(tmp_path, runs):
    first, second = runs
    assert hold(tmp_path, first) == "held"
    record = (tmp_path / "lock").read_text()
    named = f"process {first.pid} of {getpass.getuser()}@{socket.gethostname()}"
    assert hold(tmp_path, second).startswith(f"controller: another run is changing this cluster: {named}")
    assert (tmp_path / "lock").read_text() == record


def test_a_later_task_of_the_same_run_has_the_lock_too(tmp_path, runs):
    assert [hold(tmp_path, runs[0]), hold(tmp_path, runs[0])] == ["held", "held"]
    assert is_locked(tmp_path)


def test_the_lock_goes_with_a_run_that_is_killed(tmp_path, runs):
    first, second = runs
    assert hold(tmp_path, first) == "held"
    end(first)
    assert hold(tmp_path, second) == "held"
    assert is_locked(tmp_path)


def test_a_users_own_file_named_lock_is_left_alone(tmp_path, runs):
    (tmp_path / "lock").write_text("mine")
    assert "is not its own" in hold(tmp_path, runs[0])
    assert (tmp_path / "lock").read_text() == "mine"
