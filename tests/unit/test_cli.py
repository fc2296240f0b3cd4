import json
import subprocess
import sys

import pytest
from support import tiny_models

from llamaherd.settings import defaults, specs

HARDWARE = """
nodes:
  - {name: "[red]pi", memory_gib: 8, memory_gb_per_s: 1}
  - {name: tower, memory_gib: 32, memory_gb_per_s: 45}
"""


@pytest.fixture
def llamaherd(tmp_path):
    tiny_models.write(tmp_path / "tiny.gguf")
    (tmp_path / "hardware.yml").write_text(HARDWARE)

    def run(*arguments):
        command = [sys.executable, "-m", "llamaherd", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    return run


def test_plan_for_a_hardware_file(llamaherd):
    plan = json.loads(llamaherd("plan", "tiny.gguf", "--hardware", "hardware.yml", "--json").stdout)
    (group,) = plan["groups"]
    assert (group["head"], group["split"], group["devices"][0]["device"]) == ("tower", "none", "CPU")
    assert group["predicted"]["decode_tps"] > 0
    assert [unused["node"] for unused in plan["unused"]] == ["[red]pi"]
    drawn = llamaherd("plan", "tiny.gguf", "--hardware", "hardware.yml").stdout
    assert all(part in drawn for part in ("tower/CPU", "█", "[red]pi", "would slow decoding"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "missing.gguf", "--hardware", "hardware.yml"], "no readable file"),
        (["plan", "tiny.gguf", "--hardware", "tiny.gguf"], "no hardware file"),
        (["plan", "tiny.gguf", "--hardware", "hardware.yml", "--users", "4000", "--context", "32768"], "short"),
        (["plan", "tiny.gguf", "--hardware", "hardware.yml", "--context", "99999"], "trained on a context"),
        (["plan", "tiny.gguf", "--hardware", "hardware.yml", "--hardware", "hardware.yml"], "takes one file"),
        (["status", "-i", "nowhere"], "is not a folder"),
        (["up", "-i", "."], "Failed to parse inventory"),
        (["run", " "], "prompt is empty"),
    ],
)
def test_a_refusal_exits_with_2_and_no_traceback(llamaherd, arguments, message):
    result = llamaherd(*arguments)
    assert (result.returncode, message in result.stderr, "Traceback" in result.stderr) == (2, True, False), (
        result.stderr
    )


def test_defaults_and_argument_specs_agree():
    assert {name: spec.get("default") for name, spec in specs().items()} == defaults()
