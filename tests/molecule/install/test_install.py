"""Each installed form takes the lab from stopped to serving, with nothing of the checkout in reach."""

import os
import shutil
import subprocess
import sys

import pexpect
import pytest
from support.one_machine import CHECKOUT
from support.serving import QUESTION, answer

PROMPT = QUESTION[0]["content"]


class Installation:
    """A new virtual environment, and a folder to work in."""

    def __init__(self, folder, *requirements):
        self.folder = folder
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "PYTHONPATH"))},
            "PATH": f"{folder}/venv/bin:/usr/bin:/bin",
            "ANSIBLE_HOME": str(folder / "ansible"),
        }
        self.run(sys.executable, "-m", "venv", "venv")
        self.run("pip", "install", "--quiet", "--no-compile", *requirements)

    def run(self, *command, **variables):
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | variables,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(CHECKOUT, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True)
    script = "git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm test"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # With no option, build makes the sdist and then the wheel from that.
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, repository], check=True, capture_output=True)
    return Installation(folder, *folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("git"), f"git+file://{repository}")


@pytest.fixture(scope="module")
def collection(repository, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("collection"), "-r", repository / "meta" / "requirements.txt")
    installation.run("ansible-galaxy", "collection", "build", repository)
    installation.run("ansible-galaxy", "collection", "install", *installation.folder.glob("*.tar.gz"))
    return installation


@pytest.fixture
def stopped(llamaherd, look):
    assert llamaherd("down").returncode == 0
    assert not look()["healthy"]


@pytest.mark.usefixtures("stopped")
@pytest.mark.parametrize("form", ["wheel", "from_git"])
def test_the_cli_brings_up_a_cluster_and_answers(request, lab, form):
    installation = request.getfixturevalue(form)
    assert "Healthy" in installation.run("llamaherd", "up", "-i", lab.folder)
    assert "Paris" in installation.run("llamaherd", "run", "-i", lab.folder, PROMPT)


@pytest.mark.usefixtures("stopped")
@pytest.mark.parametrize("form", ["wheel", "collection"])
def test_the_playbook_runs_by_its_name(request, lab, look, form):
    request.getfixturevalue(form).run("ansible-playbook", "-i", lab.folder, "llamaherd.cluster.site")
    assert "Paris" in answer(look())


def test_the_wheel_answers_on_one_machine(wheel, small_model):
    """The user's own cache has the build, or gets it once."""
    state = str(wheel.folder / "state")
    assert "Paris" in wheel.run("llamaherd", "run", "--model", small_model, PROMPT, XDG_STATE_HOME=state)


def test_bash_completes_verbs_and_options(wheel):
    environment = wheel.environment | {"HOME": str(wheel.folder), "TERM": "dumb"}
    with pexpect.spawn("bash", ["--norc"], env=environment, encoding="utf-8", timeout=60) as shell:
        shell.sendline("llamaherd --install-completion; . ~/.bashrc; echo ready$?")
        shell.expect("ready0")
        shell.send("llamaherd doc\t")
        shell.expect("doctor")
        shell.send("--inv\t")
        shell.expect("--inventory")
