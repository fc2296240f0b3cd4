"""Models, requests and mishaps for the faults scenario."""

import contextlib
import os
import signal
import subprocess
import sys

import yaml

from .serving import client_for

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"
REPLICAS = {"name": "chat", "source": SOURCE, "users": 4}
SPLIT = {"name": "chat", "source": SOURCE, "plan": {"split": "layer", "head": "node1", "devices": ["node1", "node2"]}}
DATA, STORE = "/var/lib/llamaherd", "/srv/faults"
_CUT = """nft -f - <<END
table inet cut {{
  chain input {{ type filter hook input priority -20; ip saddr {{ {0} }} drop; }}
}}
END"""


def write_variables(lab, name, **variables):
    (lab.folder / "group_vars" / "all" / f"{name}.yml").write_text(yaml.safe_dump(variables))


def pids(status):
    return {(it["host"], it["role"]): it["pid"] for it in status["services"]}


def hosts_of(status):
    return {it["host"] for it in status["services"]}


def engines(lab, host):
    return lab.output(host, "ps -o pid= -C llama,ggml-rpc-server").split()


@contextlib.contextmanager
def streaming(status, text="Count upwards.", tokens=3000):
    """An answer that has begun and is far from its end."""
    with client_for(status) as client:
        messages, options = [{"role": "user", "content": text}], {"ignore_eos": True}
        with client.chat.completions.create(
            model="chat", messages=messages, max_tokens=tokens, stream=True, extra_body=options
        ) as stream:
            assert next(stream, None)
            yield stream


def ends_whole(stream):
    return [chunk.choices[0].finish_reason for chunk in stream if chunk.choices][-1:] == ["length"]


@contextlib.contextmanager
def cut_off(lab, host):
    """The other hosts' packets vanish. This machine still gets through, to undo it."""
    others = ", ".join(address for name, address in lab.addresses.items() if name != host)
    assert lab.exec(host, _CUT.format(others)).returncode == 0
    try:
        yield
    finally:
        lab.remote(host).shell("nft delete table inet cut")


@contextlib.contextmanager
def switched_off(lab, host):
    lab.stop(host)
    try:
        yield
    finally:
        lab.start(host)


@contextlib.contextmanager
def running_up(lab, until):
    """`up`, held when it has printed `until`. It is killed outright at the end."""
    command = [sys.executable, "-m", "llamaherd", "up", "-i", lab.folder]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as up:
        lines = []
        while until not in "".join(lines[-1:]):
            lines.append(up.stderr.readline())
            assert lines[-1], "".join(lines)
        playbook = int(subprocess.run(["pgrep", "-P", str(up.pid)], capture_output=True, check=True).stdout)
        try:
            yield playbook
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(playbook, signal.SIGKILL)
            up.kill()
