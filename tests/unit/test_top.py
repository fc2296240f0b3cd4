"""What `top` and `doctor` make of readings and plans, and the real node program under a watch."""

import contextlib
import subprocess
import sys

import pexpect
import pytest
from support.machines import MACHINES, PC, network
from support.sensors import nvidia_sensors, orin_nano
from support.serving import eventually
from support.shapes import DENSE_8B, DENSE_70B, EXPERTS_30B

from llamaherd.cli.limits import cluster_limits, limits
from llamaherd.cli.monitor import Monitor
from llamaherd.llama_cpp.backends_choice import Wishes, choose
from llamaherd.planning import hardware_file
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Group, Request
from llamaherd.planning.report import predict
from llamaherd.remote.host import Remote
from llamaherd.remote.programs import node_program
from llamaherd.scheduler.energy import counted

SCROLLING = """
from llamaherd.cli.top_screen import draw_live
from llamaherd.node.sensors.reading import UNREAD

devices = {"CPU": {**UNREAD, "load": 0.5, "holds": ["[red]chat\\x1b[2J: 3 layers"]}}
hosts = {f"node{n}": {"error": None, "problems": [], "tokens_per_s": 1, "devices": devices} for n in range(1, 65)}
hosts["node50"] = {"error": "no answer", "problems": [], "devices": {}}
draw_live(lambda: {"models": {}, "hosts": hosts, "limits": ["many words " * 200]})
"""


def served(model, cards, gib, hosts=("a",), shared=False, **options):
    card = (
        "{backend: cuda, shared_memory: true}"
        if shared
        else f"{{backend: cuda, memory_gib: {gib}, memory_gb_per_s: 900}}"
    )
    listed = (
        f"{{name: {it}, memory_gib: 64, memory_gb_per_s: 40, gpus: [{', '.join([card] * cards)}]}}" for it in hosts
    )
    nodes = hardware_file.parse(f"nodes: [{', '.join(listed)}]".encode(), "hardware.yml")
    return {"chat": {"report": predict(Request("chat", model, 4096, options=Options.parse(options, "chat")), nodes)}}


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (served(DENSE_8B, 1, 24), "a/CUDA0 reads through its 4"),
        (
            served(DENSE_70B, 8, 8, split="layer", devices=[f"a/CUDA{n}" for n in range(8)]),
            "8 devices take turns in a layer split, so a load of about 12%",
        ),
        (served(DENSE_70B, 2, 32, split="tensor"), "the bus between them"),
        (served(DENSE_70B, 1, 24), "layers run on a CPU, and a GPU waits"),
        (served(EXPERTS_30B, 1, 8), "the experts of"),
    ],
)
def test_each_kind_of_plan_has_its_explanation(models, words):
    (text,) = limits(models, {}, {})
    assert words in text


def test_a_queue_comes_with_the_command_that_ends_it():
    assert "up --users 4" in limits(served(DENSE_8B, 1, 24), {}, {"chat": 3})[0]


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (PC + nvidia_sensors((0x40, 170)), "b/0000:0a:00.0: too hot"),
        (PC + nvidia_sensors((0x4, 120)), "capped at 120 W of its usual 170 W"),
        (PC + nvidia_sensors((0x4, 170)), "can raise it to 212 W"),
        (PC + network(("eth0", "10.0.0.2/24", "wired", 100)), "b: its link runs at 100 Mbit/s"),
        (PC + network(("wlan0", "10.0.0.2/24", "wireless", "")), "Wi-Fi"),
        (MACHINES["eight-gpus"], "its 8 GPUs take turns"),
        (orin_nano(), "power mode 15W limits its clocks"),
    ],
)
def test_doctor_names_what_slows_a_host(machine, words, tmp_path):
    def host(name, parts):
        probe = parts.probe(tmp_path / name)
        return {**probe, "address": "10.0.0.2", "backends": choose(probe, Wishes()).to_dict()}

    (text,) = cluster_limits({"nodes": ["a", "b"], "hosts": {"a": host("a", PC), "b": host("b", machine)}}, {})
    assert words in text


def test_a_slow_link_counts_only_where_tokens_cross_it():
    hosts = {"a": {"sensors": [], "link": {"kind": "wireless"}}}
    split = served(DENSE_70B, 1, 32, hosts="ab", split="layer")
    assert ["Wi-Fi" in limits(models, hosts, {})[0] for models in (served(DENSE_8B, 1, 24), split)] == [False, True]


@pytest.mark.parametrize(
    ("shared", "readable", "expected"),
    [
        (False, ["a/CUDA0", "a/CUDA1"], ["a/CUDA0"]),
        (False, ["a/CPU", "a/CUDA0"], ["a/CPU", "a/CUDA0"]),
        (False, ["a/CPU"], []),
        (True, ["a/CPU"], ["a/CPU"]),
    ],
    ids=["an idle card", "with RAPL", "the card has no sensor", "a Jetson"],
)
def test_energy_is_given_only_if_every_working_device_is_metered(shared, readable, expected):
    (group,) = served(DENSE_8B, 1, 24, shared=shared)["chat"]["report"]["groups"]
    assert counted((Group.from_dict(group),), dict.fromkeys(readable, 1)) == expected


def test_hosts_that_fail_or_hang_do_not_hold_up_the_others(tmp_path):
    program = tmp_path / "bin" / "llamaherd-node"
    program.parent.mkdir()
    program.write_bytes(node_program(sys.executable))
    program.chmod(0o755)
    remotes = [
        Remote("hung", ["sh", "-c", "exec sleep 600", "hung"]),
        Remote("off", ["sh", "-c", "echo No route to host >&2; exit 255", "off"]),
        Remote("bare", data_dir="/nowhere"),
        Remote("here", data_dir=str(tmp_path)),
    ]
    with contextlib.closing(Monitor(remotes, "hung", 0.5, "")) as monitor:
        eventually(lambda: monitor.look()["hosts"]["here"]["devices"].get("CPU", {}).get("load") is not None)
        errors = {name: host["error"] for name, host in monitor.look()["hosts"].items()}
    assert errors.pop("hung") in ("connecting", "no answer")
    assert "llamaherd up" in errors.pop("bare")
    assert errors == {"off": "No route to host", "here": None}
    eventually(lambda: subprocess.run(["pgrep", "-f", str(program)], capture_output=True, check=False).returncode)


def test_64_nodes_scroll_on_a_small_terminal_with_trouble_first():
    top = pexpect.spawn(sys.executable, ["-c", SCROLLING], dimensions=(24, 80), encoding="utf-8", timeout=60)
    for text in ("node50", "no answer", "[red]chat[2J: 3 layers", "Rows 1 to 11 of 64"):
        top.expect_exact(text)
    top.send(" " * 9)
    top.expect_exact("node64")
    top.send("q")
    top.expect(pexpect.EOF)
    assert top.wait() == 0
