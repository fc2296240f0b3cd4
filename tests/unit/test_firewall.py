"""The real rules, loaded by the real tools into a private network namespace, and real connections within that.

PATH holds only wrappers that enter the namespace, so this machine's own firewall is out of reach.
"""

import os
import pwd
import shlex
import shutil
import subprocess
import sys

import pytest

from llamaherd.node import firewall
from llamaherd.node.service import Failure

HOST, PEER, STRANGER = "127.0.0.1", "127.0.0.2", "127.0.0.3"
WORKER = {"name": f"chat-worker-{'a' * 12}", "guarded_ports": [19000, 21000], "admitted": [PEER]}
HEAD = {"name": f"chat-head-{'b' * 12}", "guarded_ports": [18100], "admitted": [PEER]}
OTHER_PORT = 8080
TOOLS = {"nftables": ["nft"], "iptables": ["iptables", "iptables-restore"]}
IS_ROOT = os.geteuid() == 0
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"

_INSIDE = f"""
import os, socket, subprocess, sys
subprocess.run([sys.argv[1], "link", "set", "lo", "up"], check=True)
listeners = [socket.create_server(("{HOST}", port)) for port in (18100, 19000, 21000, {OTHER_PORT})]
print("ready", flush=True)
for source, port, uid in map(str.split, sys.stdin):
    os.seteuid(int(uid))
    with socket.socket() as client:
        os.seteuid(0)
        client.settimeout(0.1)
        client.bind((source, 0))
        print(client.connect_ex(("{HOST}", int(port))), flush=True)
"""


def tool(name):
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"{name} is not installed.")


class Namespace:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        as_its_root = [] if IS_ROOT else ["--user", "--preserve-credentials"]
        self.enter = [tool("nsenter"), f"--target={process.pid}", "--net", *as_its_root]

    def install(self, kind):
        names = TOOLS[kind]
        for name in names:
            (self.folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([*self.enter, tool(name)])} "$@"\n')
            (self.folder / name).chmod(0o755)
        listing = ["nft", "list", "ruleset"] if kind == "nftables" else ["iptables", "-S"]
        if subprocess.run(listing, capture_output=True, check=False).returncode:
            pytest.skip(f"This kernel has no {kind} for a private namespace.")
        return lambda: subprocess.check_output(listing, text=True)

    def connects(self, source, port, uid=0):
        print(source, port, uid, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline()) == 0


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    unshare = [tool("unshare"), "--net", *([] if IS_ROOT else ["--map-root-user"])]
    argv = [*unshare, sys.executable, "-IS", "-c", _INSIDE, tool("ip")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if not process.stdout.readline():
            pytest.skip("This user may not make a network namespace.")
        monkeypatch.setenv("PATH", str(tmp_path))
        yield Namespace(process, tmp_path)


@pytest.mark.parametrize("kind", TOOLS)
def test_only_admitted_addresses_reach_the_guarded_ports(namespace, kind):
    namespace.install(kind)
    firewall.guard(WORKER)
    assert [namespace.connects(PEER, port) for port in WORKER["guarded_ports"]] == [True, True]
    assert [namespace.connects(STRANGER, port) for port in WORKER["guarded_ports"]] == [False, False]
    assert namespace.connects(STRANGER, OTHER_PORT)


@pytest.mark.parametrize("kind", TOOLS)
def test_guarding_again_replaces_the_rules_and_releasing_removes_only_them(namespace, kind):
    rules = namespace.install(kind)
    firewall.guard(HEAD)
    before = rules()
    firewall.guard(WORKER)
    firewall.guard({**WORKER, "admitted": [STRANGER]})
    assert (namespace.connects(PEER, 19000), namespace.connects(STRANGER, 19000)) == (False, True)
    firewall.release(WORKER)
    assert rules() == before
    assert (namespace.connects(PEER, 19000), namespace.connects(STRANGER, 18100)) == (True, False)


@pytest.mark.skipif(not IS_ROOT, reason="Only root can connect as other users.")
def test_other_users_of_an_admitted_host_are_kept_out(namespace, monkeypatch):
    namespace.install("nftables")
    monkeypatch.setattr(firewall, "USER", "daemon")
    firewall.guard({**WORKER, "group_ports": [f"{HOST}:19000"]})
    uids = [pwd.getpwnam(name).pw_uid for name in ("root", "daemon", "nobody")]
    assert [namespace.connects(PEER, 19000, uid) for uid in uids] == [True, True, False]


def test_iptables_steps_in_where_the_kernel_refuses_nft(namespace):
    namespace.install("iptables")
    install_failing(namespace.folder / "nft", "Protocol not supported")
    firewall.guard(WORKER)
    assert (namespace.connects(PEER, 19000), namespace.connects(STRANGER, 19000)) == (True, False)


def test_it_is_a_failure_if_neither_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    install_failing(tmp_path / "nft", "Protocol not supported")
    reasons = "Protocol not supported; iptables-restore is not installed"
    with pytest.raises(Failure, match=f"ports 19000,21000 did not load: {reasons}"):
        firewall.guard(WORKER)


def install_failing(path, error):
    path.write_text(f"#!/bin/sh\necho {error} >&2; exit 1\n")
    path.chmod(0o755)
