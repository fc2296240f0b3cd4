"""Inference as pods, on a real API server and real kubelets. The tests run in order, and each leaves it all running."""

import contextlib
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import openai
import pytest
import yaml
from support import k3s_lab
from support.serving import answer, eventually, json_of
from support.templates import fence

from llamaherd.kubernetes.kubectl import is_true, resource

HOSTS = ("controller", "node1", "node2")
CONNECT = """import socket, sys
socket.setdefaulttimeout(3)
print(not socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))))"""
ENGINES = """for pid in $(ps -o pid= -C llama,ggml-rpc-server); do
  grep -q kubepods /proc/$pid/cgroup && echo pod || echo unit
done"""


@pytest.fixture(scope="module")
def kubectl(lab):
    return k3s_lab.kubectl(lab)


@pytest.fixture
def pods(kubectl):
    """The services' pods, by role."""
    listing = ("pods", "--namespace=llamaherd", "--selector=llamaherd/service")
    return lambda: {pod["spec"]["containers"][0]["name"]: pod for pod in kubectl.get(*listing)}


@pytest.fixture
def settings(lab):
    """Overrides variables until the test ends."""
    file = lab.folder / "group_vars/all/zz.json"
    yield lambda **values: file.write_text(json.dumps(values))
    file.unlink(missing_ok=True)


def knows_paris(look):
    with contextlib.suppress(openai.APIError):
        return "Paris" in answer(look())
    return False


def engines(lab):
    """Whether each llama.cpp process is in a pod, by node."""
    return [lab.exec(node, ENGINES).stdout.split() for node in ("node1", "node2")]


def k3s_pids(lab):
    return [lab.exec(host, "systemctl show --value -p MainPID k3s k3s-agent").stdout for host in HOSTS]


def test_every_node_is_ready_at_its_declared_address(lab, kubectl):
    nodes = kubectl.nodes()
    assert {name: is_true(node, "Ready") for name, node in nodes.items()} == dict.fromkeys(HOSTS, True)
    assert {name: node["status"]["addresses"][0]["address"] for name, node in nodes.items()} == lab.addresses


def test_agents_have_a_token_of_their_own_that_pins_the_ca(lab):
    server, agent = (yaml.safe_load(lab.exec(it, "cat /etc/rancher/k3s/config.yaml").stdout) for it in HOSTS[:2])
    assert re.fullmatch(f"K10[0-9a-f]{{64}}::node:{server['agent-token']}", agent["token"])
    assert server["token"] not in str(agent)
    assert lab.exec("node1", "stat -c %a /etc/rancher/k3s/config.yaml").stdout == "600\n"


def test_a_model_split_over_pods_answers_through_the_gateway(lab, look, pods, llamaherd, kubectl):
    assert "Paris" in answer(look())
    assert engines(lab) == [["pod"], ["pod"]]
    assert {role: pod["spec"]["nodeName"] for role, pod in pods().items()} == {"head": "node1", "worker": "node2"}
    eventually(lambda: all(is_true(pod, "Ready") for pod in pods().values()))
    status = look()
    assert status["healthy"]
    assert all(it["in_pod"] and it["resident_bytes"] > 2**24 for it in status["services"])
    assert "llamaherd-node: ready" in llamaherd("logs", "node2", "-n", "500").stdout
    assert Path(status["api_key_file"]).read_text() not in json.dumps(pods())
    assert "model buffer size" in kubectl.run("logs", "--namespace=llamaherd", pods()["head"]["metadata"]["name"])


def test_a_second_run_restarts_nothing_and_fetches_a_lost_kubeconfig(lab, look, site, tmp_path, monkeypatch):
    def processes():
        return k3s_pids(lab), [it["pid"] for it in look()["services"]]

    before, kubeconfig = processes(), lab.folder / ".llamaherd/kubeconfig"
    kubeconfig.unlink()
    (users_own := tmp_path / "config").write_text("current-context: work\n")
    monkeypatch.setenv("KUBECONFIG", str(users_own))
    assert not re.search(r"changed=[1-9]", site())
    assert processes() == before
    assert users_own.read_text() == "current-context: work\n"
    config = yaml.safe_load(kubeconfig.read_text())
    assert config["clusters"][0]["cluster"]["server"] == f"https://{lab.addresses['controller']}:6443"
    assert (config["current-context"], kubeconfig.stat().st_mode & 0o777) == ("llamaherd", 0o600)


@pytest.mark.parametrize("role", ["k3s", "nvidia_device_plugin", "dashboard", "volcano"])
def test_a_role_alone_finds_nothing_to_change(role, play):
    assert "changed: " not in play(role, "main", {})


def test_a_rehearsal_shows_the_new_configuration_but_no_token(lab, play):
    def configs():
        return [lab.output(host, "cat /etc/rancher/k3s/config.yaml") for host in HOSTS]

    before, own = (configs(), k3s_pids(lab)), {"debug": True, "etcd-s3-secret-key": "hush"}
    output = play("k3s", "main", {}, "--check", "--diff", "-vv", k3s_node_config=own)
    assert (output.count("+debug: true"), (configs(), k3s_pids(lab))) == (3, before)
    server = yaml.safe_load(before[0][0])
    assert not [it for it in (server["token"], server["agent-token"], "hush") if it in output]


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_an_unrelated_pod_cannot_reach_the_worker(node, lab, look, pods, kubectl):
    """On node2 it is beside the worker. On node1 its packets would leave with the head's address."""
    ours = pods()["head" if node == "node1" else "worker"]["spec"]["containers"][0]
    python, port = ours["command"][0], next(it["port"] for it in look()["services"] if it["role"] == "worker")
    container = {"name": "it", "image": ours["image"], "command": [python, "-c", "import time; time.sleep(900)"]}
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]}
    pod = resource("v1", "Pod", "unrelated", "default", spec=spec)

    def reaches(port):
        return (
            kubectl.run("exec", "unrelated", "--", python, "-c", CONNECT, lab.addresses["node2"], str(port)) == "True\n"
        )

    kubectl.apply([pod])
    try:
        eventually(lambda: is_true(kubectl.get("pod", "unrelated")[0], "Ready"))
        assert [reaches(it) for it in (22, port, port + 2000)] == [True, False, False]
        if node == "node1":
            lab.remote(node).shell("nft delete table inet llamaherd_pods")
            assert reaches(port + 2000)
            lab.remote(node).shell(fence(has_nftables=False))
            assert not reaches(port + 2000)
    finally:
        lab.exec(node, "iptables -t mangle -F INPUT; iptables -t mangle -F FORWARD; systemctl reload k3s-agent")
        kubectl.delete([pod])


def test_a_deleted_worker_pod_is_replaced(look, pods, kubectl):
    name = pods()["worker"]["metadata"]["name"]
    kubectl.run("delete", "pod", name, "--namespace=llamaherd")
    eventually(lambda: knows_paris(look), 180)
    assert pods()["worker"]["metadata"]["name"] != name


def test_after_a_reboot_a_pod_waits_for_its_firewall_rules(lab, look, pods, kubectl):
    unit = f"llamaherd@{pods()['worker']['metadata']['labels']['llamaherd/service']}"
    lab.remote("node2").run(["systemctl", "disable", unit])
    lab.reboot("node2")
    eventually(lambda: lab.exec("node2", "pgrep -f 'llamaherd-node [p]od'").stdout, 240)
    assert lab.exec("node2", "sleep 3; pgrep -x ggml-rpc-server").returncode == 1
    lab.remote("node2").run(["systemctl", "enable", "--now", unit])
    eventually(lambda: knows_paris(look), 180)
    assert engines(lab) == [["pod"], ["pod"]]


def test_an_abandoned_trial_gives_way_to_the_pods_without_the_api(lab, look):
    node = replace(lab.remote("node2"), data_dir="/var/lib/llamaherd")
    lab.remote("controller").run(["systemctl", "stop", "k3s"])
    try:
        node.node("apply", runtime="kubernetes", services=[], commit=False, check=False, spare=[])
        assert engines(lab)[1] == []
        eventually(lambda: engines(lab)[1] == ["pod"] and knows_paris(look), 240)
    finally:
        lab.remote("controller").run(["systemctl", "start", "k3s"])


def test_bench_comes_back_to_the_pods(lab, look, llamaherd):
    result = json_of(llamaherd("bench", "--json", "--yes", "--rounds=1"))
    assert all(result[name]["decode_tps"] for name in ("plan", "best_single", "stock"))
    assert engines(lab) == [["pod"], ["pod"]]
    assert "Paris" in answer(look())


def test_a_failing_add_on_fails_the_run_but_the_new_model_is_served(lab, look, llamaherd, settings):
    settings(
        dashboard_kind="headlamp",
        dashboard_chart_repo="http://127.0.0.1:1",
        dashboard_chart_version="0.0.0",
        k3s_wait_seconds=60,
    )
    result = llamaherd("up", "chat", "--context", "1024")
    assert result.returncode == 1
    assert re.search("(?i)helm.*Kubernetes is not complete", result.stderr, re.DOTALL), result.stderr
    assert "Endpoint" in result.stdout
    assert "1024" in (lab.folder / "group_vars/all/models.yml").read_text()
    assert (look()["models"][0]["context"], engines(lab)) == (1024, [["pod"], ["pod"]])
    assert "Paris" in answer(look())


def test_an_upgrade_goes_one_minor_version_at_a_time_and_leaves_the_pods_running(lab, look, llamaherd, site, settings):
    before = [it["pid"] for it in look()["services"]]
    settings(k3s_version="v1.99.0+k3s1")
    refusal = llamaherd("up")
    assert (refusal.returncode, "would skip a minor version" in refusal.stderr) == (2, True)
    file = lab.folder / "group_vars/all/k3s.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"k3s_version": k3s_lab.NEXT_VERSION}))
    settings()
    output = site("--tags=k3s")
    assert re.findall(r"starting the k3s (\w+)", output) == ["server", "agent", "agent"]
    assert all(k3s_lab.NEXT_VERSION in lab.exec(host, "k3s --version").stdout for host in HOSTS)
    assert [it["pid"] for it in look()["services"]] == before


def test_an_agent_that_cannot_reach_the_server_says_so(lab):
    rule = f"ip saddr {lab.addresses['node2']} tcp dport 6443 ct state new drop"
    block = f"add table ip t; add chain ip t c {{ type filter hook input priority 0; }}; add rule ip t c {rule}"
    command = ["ansible-playbook", "-i", lab.folder, "llamaherd.cluster.site", "--tags=k3s", "--limit=node2"]
    command += ["-e", '{"k3s_node_config": {"debug": false}}']
    lab.remote("controller").run(["nft", block])
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    finally:
        lab.remote("controller").run(["nft", "delete table ip t"])
    assert result.returncode
    output = " ".join((result.stdout + result.stderr).split())
    assert re.search(r"node2: it cannot reach the k3s server controller at \S+ port 6443", output)


def test_an_agent_that_never_joins_shows_its_log_and_the_new_model_is_served(lab, look, llamaherd, site, settings):
    node, folder = lab.remote("node2"), "/run/systemd/system/k3s-agent.service.d"
    stuck = b"[Service]\nExecStart=\nExecStart=/bin/sh -c 'echo still trying to join; sleep 900'\n"
    node.shell('systemctl stop k3s-agent; mkdir "$1"; cat > "$1/stuck.conf"', folder, stdin=stuck)
    try:
        settings(k3s_wait_seconds=5)
        result = llamaherd("up", "chat", "--context", "768")
        assert result.returncode == 1
        assert re.search("node2: after 5 s, k3s is not up.*still trying", result.stderr, re.DOTALL), result.stderr
        assert look()["models"][0]["context"] == 768
        assert "Paris" in answer(look())
    finally:
        node.run(["rm", "-r", folder])
        settings()
        site()


def test_a_host_outside_k3s_works_under_systemd_beside_pods(lab, look, llamaherd):
    (folder := lab.folder / "host_vars").mkdir(exist_ok=True)
    (folder / "node2.yml").write_text("k3s_enabled: false\n")
    try:
        result = llamaherd("up")
    finally:
        (folder / "node2.yml").unlink()
    assert "node2: its services run under systemd, because it is not in k3s" in result.stderr
    assert (result.returncode, engines(lab)) == (0, [["pod"], ["unit"]])
    assert "Paris" in answer(look())


def test_switching_the_runtime_removes_the_other_one(lab, look, site, pods):
    site("--tags=inference,gateway", "-e", "inference_runtime=systemd")
    assert (engines(lab), pods()) == ([["unit"], ["unit"]], {})
    assert "Paris" in answer(look())
    site("--tags=inference,gateway")
    assert engines(lab) == [["pod"], ["pod"]]
    assert "Paris" in answer(look())


def test_down_removes_the_pods_and_up_brings_them_back(lab, look, llamaherd, pods):
    assert llamaherd("down").returncode == 0
    assert (engines(lab), pods()) == ([[], []], {})
    assert json_of(llamaherd("up", "--json"))["healthy"]
    assert engines(lab) == [["pod"], ["pod"]]
    assert "Paris" in answer(look())
