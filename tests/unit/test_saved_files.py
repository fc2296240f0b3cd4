"""A cluster folder as Windows editors save it, read by real Ansible. Its only host is this machine."""

import json
import subprocess
import sys

import pytest

INVENTORIES = {
    "hosts": "[controller]\nhere\n\n[nodes]\nhere\n",
    "hosts.yml": "controller: {hosts: {here: }}\nnodes: {hosts: {here: }}\n",
}


@pytest.mark.parametrize(
    ("name", "encoding", "problem"),
    [("hosts", "utf-8-sig", "is 'données'"), ("hosts.yml", "utf-16", "is 'données'"), ("hosts", "cp1252", "as UTF-8")],
)
def test_every_file_is_read_and_no_value_is_misread(tmp_path, name, encoding, problem):
    variables = f"""
        # Réglages
        ansible_connection: local
        ansible_become: false
        ansible_python_interpreter: {sys.executable}
        inference_runtime: process
        llamaherd_address: 127.0.0.1
        llamaherd_data_dir: {tmp_path}/data
        llamaherd_store_dir: données
    """
    (tmp_path / "group_vars").mkdir()
    for path, text in {name: INVENTORIES[name], "group_vars/all.yml": variables}.items():
        (tmp_path / path).write_text(text, encoding, newline="\r\n")
    command = [sys.executable, "-m", "llamaherd", "doctor", "--json"]
    result = subprocess.run(
        command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert (report["controller"], report["nodes"]) == ("here", ["here"])
    assert [problem in found for found in report["problems"]] == [True]


@pytest.mark.parametrize(("name", "encoding"), [("hosts", "utf-8-sig"), ("hosts.yml", "utf-16")])
def test_the_playbook_alone_names_the_file_that_ansible_cannot_read(tmp_path, name, encoding):
    (tmp_path / name).write_text(INVENTORIES[name], encoding)
    command = [sys.executable, "-m", "ansible", "playbook", "-i", tmp_path, "llamaherd.cluster.site"]
    result = subprocess.run(
        command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert result.returncode
    assert f"{tmp_path / name}. Save it as UTF-8 without a byte-order mark" in result.stdout
