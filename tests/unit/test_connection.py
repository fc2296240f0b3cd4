"""How a play's settings become a host's Remote, in real Ansible. Nothing connects: these hosts do not exist."""

import json
import shlex
import subprocess
import sys

import pytest

from llamaherd.remote.host import Become, Remote

INVENTORY = {
    "controller": {"hosts": {"boss": {"ansible_host": "{{ inventory_hostname }}.invalid", "ansible_port": 2222}}},
    "nodes": {"hosts": {"a": {"ansible_host": "a.invalid", "gateway_port": 1}, "b.invalid": None}},
}
PLAY = {
    "hosts": "a",
    "gather_facts": False,
    "remote_user": "admin",
    "become": True,
    "become_method": "su",
    "environment": {"http_proxy": "proxy-of-{{ inventory_hostname }}"},
    "vars": {
        "ansible_become_password": "hush-{{ inventory_hostname }}",
        "ansible_ssh_executable": "my-ssh",
        "llamaherd_data_dir": "/opt/{{ inventory_hostname }}",
        "gateway_port": 2,
    },
}


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("play")
    found = "{{ dict(groups.all | zip(groups.all | map('extract', hostvars, '__preflight_host'))) | to_json }}"
    tasks = [
        {"import_role": {"name": "llamaherd.cluster.preflight", "tasks_from": "variables"}},
        {"copy": {"content": found, "dest": f"{folder}/found"}, "delegate_to": "localhost", "become": False},
    ]
    (folder / "hosts.json").write_text(json.dumps(INVENTORY))
    (folder / "play.yml").write_text(json.dumps([PLAY | {"tasks": tasks}]))
    command = [sys.executable, "-m", "ansible", "playbook", "-i", "hosts.json", "play.yml"]
    result = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads((folder / "found").read_text())


@pytest.mark.parametrize(
    ("name", "address"), [("a", "a.invalid"), ("boss", "boss.invalid"), ("b.invalid", "b.invalid")]
)
def test_each_host_gets_its_own_settings_in_the_play_or_outside_it(hosts, name, address):
    remote = Remote.from_dict(hosts[name]["remote"])
    assert (remote.ssh[0], remote.ssh[-1], 'User="admin"' in remote.ssh) == ("my-ssh", address, True)
    assert ("Port=2222" in remote.ssh) == (name == "boss")
    assert (remote.become.command.split()[0], remote.become.password) == ("su", f"hush-{name}")
    assert (remote.data_dir, hosts[name]["settings"]["gateway_port"]) == (f"/opt/{name}", 2)
    assert hosts[name]["in_play"] == (name == "a")


def test_the_plays_environment_goes_with_it(hosts):
    assert hosts["a"]["remote"]["environment"] == {"http_proxy": "proxy-of-a"}


@pytest.mark.parametrize("shells", [1, 2, 3])
@pytest.mark.parametrize("password", [None, "it's $ecret"])
def test_arguments_and_input_pass_through_any_depth_of_quoting(shells, password):
    command, text = Become.PLACEHOLDER, 'a\'b "c" $HOME\n\\'
    for __ in range(shells):
        command = shlex.join(["sh", "-c", command])
    host = Remote("here", become=Become(command, password), environment={"MARK": text})
    assert host.shell('printf %s "$1$MARK"; cat', text, stdin=b"input") == f"{text}{text}input"
