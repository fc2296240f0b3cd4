"""The tests run in order. The inventory has only addresses: the login, su and every setting come from the play."""

import json
import os
import re
import subprocess

import openai
import pytest
import yaml
from support import tiny_models
from support.faults import SOURCE
from support.one_machine import CHECKOUT
from support.serving import QUESTION, eventually

ROLES = sorted(it.parents[1].name for it in CHECKOUT.glob("roles/*/tasks/main.yml"))
GROUPS = {"controller": "controller", "nodes": "node1"}
DATA = "/opt/herd data"
MODELS = [{"name": "chat", "source": SOURCE}]
FILES = "find /etc /opt -newer /home/admin -type f ! -name '*shadow*' ! -path '*/run/*' | sort"
# A proxy is asked for the whole URL, and a server only for the path.
WEB = """
import http.server, urllib.parse
class Handler(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return super().translate_path(urllib.parse.urlsplit(path).path)
http.server.test(Handler, http.server.ThreadingHTTPServer, port=8000, bind="0.0.0.0")
"""


@pytest.fixture(scope="module")
def home(lab, tmp_path_factory):
    """A user's project, with the collection installed in it and an ssh of its own, which alone has the key."""
    folder = tmp_path_factory.mktemp("project")
    install = 'ansible-galaxy collection build "$0"; ansible-galaxy collection install --force -p collections *.tar.gz'
    subprocess.run(["sh", "-ec", install, CHECKOUT], cwd=folder, input=b"", capture_output=True, check=True)
    hosts = {
        name: {"hosts": {host: {"ansible_host": "{{ addresses[inventory_hostname] }}"}}}
        for name, host in GROUPS.items()
    }
    (folder / "hosts.yml").write_text(yaml.safe_dump(hosts | {"all": {"vars": {"addresses": lab.addresses}}}))
    (folder / "host_vars").mkdir()
    (folder / "host_vars" / "controller.yml").write_text("gateway_port: 8001\n")
    options = yaml.safe_load((lab.folder / "hosts.yml").read_text())["all"]["vars"]["ansible_ssh_common_args"]
    (folder / "my-ssh").write_text(f'#!/bin/sh\nexec ssh -i {lab.key} {options} "$@"\n')
    (folder / "my-ssh").chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def play(home):
    def run(role, *arguments, hosts="all", fails=False, environment=None, parameters=None, **variables):
        header = {"hosts": hosts, "gather_facts": False, "remote_user": "admin", "environment": environment or {}}
        header |= {"become": True, "become_method": "su", "become_flags": "-"}
        header["vars"] = {
            "ansible_ssh_executable": str(home / "my-ssh"),
            "ansible_ssh_transfer_method": "piped",
            "ansible_become_password": "hush-{{ inventory_hostname }}",
            "llamaherd_data_dir": DATA,
            "llamaherd_models": MODELS,
            "inference_tune_minutes": 0,
            "gateway_port": 8002,
            "gateway_web_chat": False,
            **variables,
        }
        header["roles"] = [{"role": f"llamaherd.cluster.{role}", **(parameters or {})}]
        (home / "mine.yml").write_text(yaml.safe_dump([header]))
        result = subprocess.run(
            ["ansible-playbook", "-i", "hosts.yml", "mine.yml", *arguments],
            cwd=home,
            env={name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert bool(result.returncode) == fails, result.stdout
        return result.stdout

    return run


def changes(output):
    return sum(map(int, re.findall(r"changed=(\d+)", output)))


def files(lab):
    return [lab.output(host, f"{FILES} | xargs -rd '\\n' sha256sum") for host in lab.addresses]


def key(lab):
    return lab.output("controller", f"cat '{DATA}/secrets/api_key'").strip()


def ask(lab, port):
    with openai.OpenAI(base_url=f"http://{lab.addresses['controller']}:{port}/v1", api_key=key(lab)) as client:
        reply = client.chat.completions.create(model="chat", messages=QUESTION, temperature=0, max_tokens=16)
    return reply.choices[0].message.content


@pytest.mark.parametrize("role", ROLES)
def test_each_role_rehearses_alone_on_bare_hosts(role, lab, play):
    before = files(lab)
    output = play(role, "--check", "--diff", k3s_enabled=True)
    assert files(lab) == before
    shown = {
        "gateway": "+ExecStart=/usr/sbin/haproxy",
        "k3s": "+ExecStart=/usr/local/bin/k3s",
        "dashboard": "+kind: HelmChart",
    }
    assert shown.get(role, "") in output


def test_the_gateway_opens_before_there_is_a_model(lab, play):
    play("gateway")
    assert '"data"' in lab.output(
        "controller", f"curl -s -H 'Authorization: Bearer {key(lab)}' 127.0.0.1:8002/v1/models"
    )


def test_the_roles_serve_a_model_one_play_at_a_time(lab, play, home):
    output = [play(role, "-vv") for role in ("llama_cpp", "model", "inference")]
    assert "Paris" in ask(lab, 8002)
    assert f"task path: {home}/collections/" in output[0]
    assert not re.search(f"hush-|{key(lab)}", "".join(output))


@pytest.mark.parametrize("role", ROLES)
def test_a_second_run_of_a_role_changes_nothing(role, play):
    assert changes(play(role)) == 0


@pytest.mark.parametrize(
    ("arguments", "parameters", "port"),
    [
        ((), {"vars": {"gateway_port": 8003}}, 8003),
        ((), {"gateway_port": 8004}, 8004),
        (("-e", "gateway_port=8005"), {"gateway_port": 8004}, 8005),
    ],
)
def test_variables_have_ansibles_precedence(arguments, parameters, port, play):
    output = play("gateway", "--check", "--diff", *arguments, parameters=parameters)
    assert re.search(rf"(?m)^-.*bind .*:8002\b(.*\n)+\+.*bind .*:{port}\b", output)


def test_a_play_variable_is_worked_out_for_each_host(play):
    output = play("preflight", fails=True, llamaherd_reserve_gib="{{ -1 if 'nodes' in group_names else 0 }}")
    assert "1 problem to fix first" in output
    assert "node1: llamaherd_reserve_gib is -1" in output


def test_a_controller_outside_the_play_gets_the_plays_settings(lab, play):
    assert changes(play("inference", hosts="nodes")) == 0
    assert not lab.output("controller", "find /var/lib -maxdepth 1 -name llamaherd")


def test_a_rehearsal_shows_the_units_that_the_real_run_writes(lab, play):
    def added(output):
        return set(re.findall(r"(?m)^\+(ExecStart=.* run .*)$", output))

    smaller, before = [MODELS[0] | {"context": 1024}], files(lab)
    rehearsed = play("inference", "--check", "--diff", llamaherd_models=smaller)
    assert (files(lab), changes(rehearsed)) == (before, 1)
    real = play("inference", "--diff", llamaherd_models=smaller)
    assert added(real) == added(rehearsed) != set()
    assert key(lab) not in rehearsed + real
    assert "Paris" in ask(lab, 8002)


def test_a_download_goes_through_the_plays_proxy(lab, play, tmp_path):
    tiny_models.write(tmp_path / "tiny.gguf")
    node, url = lab.remote("node1"), f"http://{lab.addresses['node1']}:8000"
    node.write("/srv/web/tiny.gguf", (tmp_path / "tiny.gguf").read_bytes())
    node.run(["systemd-run", "--unit=web", "--working-directory=/srv/web", "python3", "-c", WEB])
    eventually(lambda: not lab.exec("node1", f"curl -sf --noproxy '*' {url}").returncode)
    wanted = {"llamaherd_models": [{"name": "tiny", "source": f"{url}/tiny.gguf"}], "llamaherd_store_dir": "/srv/other"}
    play("model", parameters=wanted, environment={"http_proxy": url, "no_proxy": ""})
    assert lab.output("controller", "ls /srv/other/models/*/*.gguf")
    assert f"{lab.addresses['controller']} - - [" in (log := lab.output("node1", "journalctl -o cat -u web"))
    assert f'"GET {url}/tiny.gguf' in log


def test_a_play_without_root_is_told_so(play):
    assert "the roles need root" in " ".join(play("common", "-e", "ansible_become=false", fails=True).split())


def test_up_takes_the_options_of_ansible_playbook(lab, llamaherd):
    settings = {
        "llamaherd_data_dir": DATA,
        "inference_tune_minutes": 0,
        "gateway_web_chat": False,
        "gateway_port": 8006,
    }
    given = ("-e", json.dumps({**settings, "llamaherd_models": [MODELS[0] | {"context": 1024}]}), "--tags", "gateway")
    before, rehearsed = files(lab), llamaherd("up", *given, "--check", "--diff", "--json")
    assert (json.loads(rehearsed.stdout), files(lab)) == ({"changed": True}, before)
    assert re.search(r"(?m)^\+.*bind .*:8006", rehearsed.stderr)
    real = llamaherd("up", *given, "-v")
    assert (real.returncode, "TASK [llamaherd.cluster.gateway" in real.stderr) == (0, True), real.stderr
    assert "llamaherd.cluster.llama_cpp" not in real.stderr
    assert "Paris" in ask(lab, 8006)
