"""The tests run in order, and each leaves the cluster serving."""

import json
import re
import shlex
import shutil
import urllib.error
import urllib.request
from pathlib import Path

import openai
import pytest
from support.serving import QUESTION, answer, client_for, eventually, json_of

HOSTS = ("controller", "node1", "node2", "node3")
REACHABLE_PORTS = """python3 - {address} {ports} <<'END'
import socket, sys
for port in sys.argv[2:]:
    with socket.socket() as probe:
        probe.settimeout(1)
        if probe.connect_ex((sys.argv[1], int(port))) in (0, 111):  # a refusal also means that the packet got in
            print(port)
END"""


@pytest.fixture
def status(look):
    return look()


def service(status, role):
    return next(it for it in status["services"] if it["role"] == role)


def processes(lab):
    return {host: lab.output(host, "ps -o pid= -C llama,ggml-rpc-server,haproxy | sort") for host in HOSTS}


def changes(recap):
    return sum(map(int, re.findall(r"changed=(\d+)", recap)))


def reachable(lab, origin, host, ports, user="root"):
    script = REACHABLE_PORTS.format(address=lab.addresses[host], ports=" ".join(map(str, ports)))
    return list(map(int, lab.output(origin, f"runuser -u {user} -- {script}").split()))


def request(status, path, body=None, key=True, method=None, **headers):
    if key:
        headers["Authorization"] = f"Bearer {Path(status['api_key_file']).read_text()}"
    try:
        return urllib.request.urlopen(urllib.request.Request(status["endpoint"] + path, body, headers, method=method))
    except urllib.error.HTTPError as error:
        return error


def test_the_model_is_split_and_every_device_holds_its_part(status):
    assert status["healthy"]
    (group,) = status["models"][0]["groups"]
    assert len({device["node"] for device in group["devices"]}) >= 2
    for device in group["devices"]:
        resident = sum(it["resident_bytes"] for it in status["services"] if it["host"] == device["node"])
        assert device["weights"] < resident <= device["bytes"]


def test_the_official_client_gets_answers(status):
    assert "Paris" in answer(status)
    with client_for(status) as client:
        assert [model.id for model in client.models.list()] == ["chat"]
        stream = client.chat.completions.create(model="chat", messages=QUESTION, temperature=0, stream=True)
        pieces = [
            chunk.choices[0].delta.content for chunk in stream if chunk.choices and chunk.choices[0].delta.content
        ]
    assert len(pieces) > 3
    assert "Paris" in "".join(pieces)


@pytest.mark.parametrize(
    ("path", "body", "key", "code"),
    [
        ("/models", None, False, 401),
        ("/chat/completions", b'{"model": "chat"}', False, 401),
        ("/chat/completions", b'{"model": "other"}', True, 404),
        ("/chat/completions", b'{"model": "chat"}', True, 400),
        ("/../slots", None, True, 404),
    ],
)
def test_errors_are_json(status, path, body, key, code):
    with request(status, path, body, key) as response:
        assert response.status == code
        assert json.load(response)["error"]["message"]


def test_a_wrong_key_and_a_huge_request_are_refused(status):
    with pytest.raises(openai.AuthenticationError):
        answer(status, default_headers={"Authorization": "Bearer wrong"})
    with client_for(status) as client, pytest.raises(openai.APIStatusError) as error:
        client.chat.completions.create(model="chat", messages=[{"role": "user", "content": "x" * 17 * 2**20}])
    assert error.value.status_code == 413


@pytest.mark.parametrize("method", ["OPTIONS", "POST"])
def test_cors_is_closed(status, method):
    body = json.dumps({"model": "chat", "messages": QUESTION, "max_tokens": 1}).encode()
    with request(status, "/chat/completions", body, method=method, Origin="http://localhost:3000") as response:
        assert not [name for name in response.headers if name.lower().startswith("access-control")]


def test_only_the_group_reaches_a_worker_and_only_the_gateway_a_head(lab, status):
    group = {it["host"] for it in status["services"]}
    for it in status["services"]:
        ports = [it["port"] + offset for offset in ((0, 1000, 2000) if it["role"] == "worker" else (0,))]
        admitted = group if it["role"] == "worker" else {"controller", it["host"]}
        for origin in {*HOSTS, "outsider"} - admitted:
            assert reachable(lab, origin, it["host"], [*ports, 22]) == [22], f"from {origin}"
        assert reachable(lab, min(admitted), it["host"], ports[-1:]) == ports[-1:]


def test_another_user_of_a_groups_host_reaches_no_worker(lab, status):
    worker = service(status, "worker")
    port = worker["port"] + 2000
    for origin in {it["host"] for it in status["services"]}:
        assert reachable(lab, origin, worker["host"], [worker["port"], port, 22], user="ops") == [22]
        assert reachable(lab, origin, worker["host"], [port], user="llamaherd") == [port]


def test_every_listening_port_of_ours_is_guarded_and_unprivileged(lab, status):
    for host in {it["host"] for it in status["services"]}:
        assert set(lab.exec(host, "ps -o user= -C llama,ggml-rpc-server | sort -u").stdout.split()) == {"llamaherd"}
        listening = lab.exec(host, "ss -Hltnp | grep -v sshd").stdout
        rules = lab.exec(host, "nft list ruleset").stdout
        ports = re.findall(r":(\d+)\s", listening)
        assert ports
        assert all(port in rules for port in ports)


def test_ports_stay_closed_when_someone_flushes_the_firewall(lab, status):
    worker = service(status, "worker")
    lab.remote(worker["host"]).shell("nft flush ruleset")
    assert reachable(lab, "outsider", worker["host"], [worker["port"] + 2000, 22]) == [22]
    lab.remote(worker["host"]).shell("systemctl reload 'llamaherd@*'")


def test_the_key_shows_in_no_log_or_process_list(lab, site, llamaherd, status):
    key = Path(status["api_key_file"]).read_text()
    texts = [
        lab.output(host, "ps axeww; journalctl; find /var/lib/llamaherd/run -name log -exec cat {} +") for host in HOSTS
    ]
    texts += [site("-vvv", "--diff", "--tags", "inference,gateway"), llamaherd("logs", "-n", "999").stdout]
    assert all(text and key not in text for text in texts)
    assert key in lab.output("controller", "cat /var/lib/llamaherd/s*/*")
    as_login_user = lab.exec("controller", "su ops -c 'cat /var/lib/llamaherd/s*/* /var/lib/llamaherd/secrets/api_key'")
    assert ('"format"' in as_login_user.stdout, key in as_login_user.stdout) == (True, False)
    workers_only = {it["host"] for it in status["services"]} - {service(status, "head")["host"]}
    assert {lab.output(host, "ls /var/lib/llamaherd/secrets") for host in workers_only} == {""}


def test_reruns_change_and_restart_nothing(lab, site, llamaherd):
    before = processes(lab)
    assert json_of(llamaherd("up", "--json"))["healthy"]
    assert changes(site("--limit", "node3")) == 0
    assert changes(site("--check")) == 0
    assert processes(lab) == before


@pytest.mark.parametrize("tag", ["preflight", "common", "nfs_server", "nfs_client", "model", "llama_cpp", "gateway"])
def test_each_tag_works_alone(site, tag):
    assert changes(site("--tags", tag)) == 0


def test_run_logs_doctor_and_plan(llamaherd, status, tmp_path):
    assert "Paris" in llamaherd("run", QUESTION[0]["content"]).stdout
    logs = json_of(llamaherd("logs", "--json", "-n", "999"))
    assert any("model buffer size" in line for line in logs[service(status, "head")["host"]])
    assert llamaherd("doctor").returncode == 0
    plan = json_of(llamaherd("plan", "chat", "--json", "--save-hardware", str(tmp_path / "lab.yml")))
    assert plan["groups"] == status["models"][0]["groups"]
    assert "node3" in (tmp_path / "lab.yml").read_text()


def test_a_model_that_cannot_fit_is_refused_and_the_old_one_stays(lab, llamaherd):
    before, listed = processes(lab), (Path(lab.folder) / "group_vars/all/models.yml").read_bytes()
    refusal = llamaherd("up", "chat", "--context", "8192", "--users", "4")
    assert refusal.returncode == 2, refusal.stderr
    assert "short" in refusal.stderr
    assert "largest context that fits" in refusal.stderr
    assert processes(lab) == before
    assert (Path(lab.folder) / "group_vars/all/models.yml").read_bytes() == listed


def test_the_cache_is_disposable(lab, look, status):
    key = Path(status["api_key_file"]).read_text()
    shutil.rmtree(Path(lab.folder) / ".llamaherd")
    assert Path(look()["api_key_file"]).read_text() == key


def test_a_worker_does_not_start_without_its_firewall_rules(lab, look, status):
    host = service(status, "worker")["host"]
    lab.remote(host).shell("mv /usr/sbin/nft /usr/sbin/nft.away")
    try:
        lab.reboot(host)
        eventually(lambda: "firewall rules" in lab.exec(host, "journalctl -b -u 'llamaherd@*'").stdout)
        assert not lab.output(host, "pgrep -x ggml-rpc-server")
        assert host in " ".join(look()["problems"])
    finally:
        lab.remote(host).shell("mv /usr/sbin/nft.away /usr/sbin/nft")
    eventually(lambda: look()["healthy"])


def test_the_service_survives_a_reboot_of_every_host(lab, look):
    for host in HOSTS:
        lab.stop(host)
    for host in reversed(HOSTS):
        lab.start(host)
    eventually(lambda: look()["healthy"])
    assert "Paris" in answer(look())


def test_down_frees_the_nodes_and_one_node_alone_cannot_hold_the_model(lab, llamaherd, look, status):
    head = service(status, "head")
    spec = json.loads(lab.exec(head["host"], f"cat /var/lib/llamaherd/services/{head['name']}.json").stdout)
    assert llamaherd("down").returncode == 0
    assert not any(processes(lab)[host] for host in HOSTS[1:])
    assert not look()["healthy"]

    alone = [spec["argv"][0], "serve", "-m", spec["files"][0], "-c", "4096", "-np", "1", "--load-mode", "none"]
    assert lab.exec(head["host"], f"timeout 60 {shlex.join(alone)} 2>/dev/null; echo $?").stdout.strip() == "137"

    result = llamaherd("run", QUESTION[0]["content"])
    assert "Paris" in result.stdout, result.stderr
    assert "trying" not in result.stderr
