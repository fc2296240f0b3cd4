"""`llamaherd doctor` with real Ansible, on cluster folders whose only host is this machine."""

import json
import subprocess
import sys

import pytest
from support import tiny_models

YAML = "controller: {hosts: {here: }}\nnodes: {hosts: {here: }}\n"
INI = "[controller]\nhere\n\n[nodes]\nhere\n"


@pytest.fixture
def doctor(tmp_path):
    def run(files):
        local = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "inference_runtime": "process",
            "llamaherd_address": "127.0.0.1",
            "llamaherd_data_dir": str(tmp_path / "data"),
            "llamaherd_store_dir": str(tmp_path / "store"),
        }
        for name, text in {"group_vars/all/local.json": json.dumps(local), **files}.items():
            (tmp_path / "cluster" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cluster" / name).write_bytes(text.encode())
        command = [sys.executable, "-m", "llamaherd", "doctor", "--json", "-i", tmp_path / "cluster"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout)

    return run


def test_a_sound_folder_passes_and_nothing_is_written(doctor, tmp_path):
    others = "gateway_address=10.0.0.1\ncommon_packages=['vim']\n"  # variables of the user's other roles
    status, report = doctor(
        {"hosts.ini": f"{INI}[all:vars]\nllamaherd_reserve_gib=1.5\n{others}".replace("\n", "\r\n")}
    )
    assert (status, report["problems"]) == (0, [])
    assert report["hosts"]["here"]["memory"]["total"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["cluster"]


def test_every_mistake_is_reported_at_once(doctor):
    mistakes = {
        "llamaherd_model: []": "there is no variable llamaherd_model. Did you mean llamaherd_models?",
        "lama_cpp_backend: cpu": "Did you mean llama_cpp_backend?",
        "llama_cpp_backend: rocm": "'rocm' will not do. Give one of auto, ",
        "llama_cpp_install_driver: maybe": "llama_cpp_install_driver: 'maybe' will not do",
        "llama_cpp_gpu_reserve_gib: 1,5": "llama_cpp_gpu_reserve_gib: '1,5' will not do",
        "llama_cpp_cmake_options: {GGML_HIP: true}": "under the component",
        "llamaherd_reserve_gib: -1": "Give 0 or more",
        "llamaherd_address: pi.local": "Give an IPv4 address",
        "llamaherd_mount_dir: ~/models": "full path",
        "llama_cpp_source: '{{ nowhere }}'": "'nowhere' is undefined",
        "llamaherd_models: [{name: chat}]": "has no source",
    }
    status, report = doctor(
        {"hosts.yml": YAML.replace("nodes", "node"), "host_vars/here.yml": "\ufeff" + "\r\n".join(mistakes)}
    )
    assert status == 2
    for expected in [*mistakes.values(), "Is the group node misspelt?"]:
        assert sum(expected in problem for problem in report["problems"]) == 1, (expected, report["problems"])


def test_settings_that_would_be_ignored_are_named(doctor):
    status, report = doctor(
        {
            "hosts": "[controller]\none\ntwo\n[nodes]\ntwo\n[spare]\nthree\n",
            "group_vars/all.yml": "llamaherd_reserve_gib: 2",
            "group_vars/nodes.yml": "llamaherd_store_dir: /srv/elsewhere",
            "host_vars/tow.yml": "llamaherd_reserve_gib: 4",
        }
    )
    assert status == 2
    assert "several hosts (one, two)" in report["problems"][0]
    assert "all.yml, because there is a folder all" in report["problems"][1]
    assert report["problems"][2].startswith("two: llamaherd_store_dir differs from the controller's")
    assert "tow.yml is not read" in report["notices"][0]
    assert report["notices"][1].startswith("three: it is in neither")


def test_a_rehearsal_with_a_model_checks_that_model_and_writes_no_list(doctor, tmp_path):
    doctor({"hosts.yml": YAML})
    tiny_models.write(tmp_path / "tiny.gguf")
    command = [
        sys.executable,
        "-m",
        "llamaherd",
        "up",
        tmp_path / "tiny.gguf",
        "--check",
        "-v",
        "--json",
        "-t",
        "model",
    ]
    result = subprocess.run(command, cwd=tmp_path / "cluster", input="", capture_output=True, text=True, check=False)
    assert json.loads(result.stdout) == {"changed": True}, result.stderr
    assert '"name": "tiny"' in result.stderr
    assert sorted(it.name for it in tmp_path.glob("**/all/*")) == ["local.json"]
    assert not (tmp_path / "store").exists()
