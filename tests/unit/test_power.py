"""Which caps and modes a host gets, and the scripts that set them, on reconstructed machines and stand-in tools."""

import json
import os
import subprocess
from dataclasses import asdict

import pytest
from support.machines import DATA_DIR, MACHINES, Parts
from support.sensors import AMD_HWMON, STAND_INS, amd_sensors, nvidia_sensors, orin_nano
from support.templates import render

from llamaherd.cluster import power
from llamaherd.errors import Refusal
from llamaherd.node.probe.power import UNIT

RADEON = MACHINES["r9-390"] + amd_sensors()


def two_cards(first=170, second=170):
    return MACHINES["two-generations"] + nvidia_sensors((0, first), (0, second))


def after(done):
    """What carrying out a decision leaves on a host."""
    unit = {f"/etc/systemd/system/multi-user.target.wants/{UNIT}": ""} if done.wanted.caps else {}
    return Parts({f"{DATA_DIR}/power/record.json": json.dumps(asdict(done)), **unit})


def watts(state):
    return [cap.watts for cap in state.caps.values()]


@pytest.fixture
def decide(tmp_path_factory):
    def run(machine, watts=0, by_card=(), mode="", excluded=()):
        return power.decide(machine.probe(tmp_path_factory.mktemp("host")), watts, dict(by_card), mode, excluded)

    return run


@pytest.fixture
def run_script(tmp_path):
    def run(state):
        environment = {"PATH": f"{STAND_INS}:{os.defpath}", "STAND_IN_STATE": str(tmp_path)}
        text = render("power", "set.sh.j2", state=asdict(state), llamaherd_data_dir=tmp_path).replace(
            "/sys/", f"{tmp_path}/sys/"
        )
        return subprocess.run(["sh", "-c", text], env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize("machine", [MACHINES["h200"], two_cards(120), RADEON, orin_nano(), MACHINES["pi-5"]])
def test_nothing_is_touched_unless_asked(machine, decide):
    assert not decide(machine).is_due


def test_settings_for_other_kinds_of_host_are_ignored(decide):
    assert not decide(MACHINES["pi-5"], watts=100, mode="MAXN").is_due
    assert not decide(orin_nano(), watts=100).notices


@pytest.mark.parametrize(
    ("machine", "asked", "got"),
    [(MACHINES["h200"], 100, 200), (RADEON, 200, 261), (RADEON, 900, 333), (RADEON, 270, 270)],
)
def test_a_cap_is_clamped_to_what_the_card_allows(machine, asked, got, decide):
    done = decide(machine, asked)
    assert watts(done.now) == [got]
    assert [f"so it gets {got} W" in text for text in done.notices] == [True] * (asked != got)


@pytest.mark.parametrize(
    ("settings", "caps"),
    [
        ({"watts": 150, "by_card": {"1080": 120}}, [150, 120]),
        ({"watts": 150, "by_card": {1080: 0}}, [150]),
        ({"watts": 150, "excluded": ["3060"]}, [150]),
        ({"by_card": {"0000:0b:00.0": "120"}}, [120]),
    ],
)
def test_single_cards(settings, caps, decide):
    assert watts(decide(two_cards(), **settings).wanted) == caps


def test_the_first_original_outlasts_changes_and_comes_back(decide):
    first = decide(RADEON + amd_sensors(power1_cap=300 * 10**6), 270)
    capped = RADEON + amd_sensors(power1_cap=270 * 10**6) + after(first)
    assert not decide(capped, 270).is_due
    assert watts(decide(capped, 280).originals) == [300]
    released = decide(capped)
    assert (watts(released.now), bool(released.wanted)) == ([300], False)


def test_a_cap_that_someone_changed_is_set_again(decide):
    assert watts(decide(RADEON + after(decide(RADEON, 270)), 270).now) == [270]


def test_a_card_whose_driver_waits_for_a_reboot_keeps_its_cap_for_then(decide):
    first = decide(MACHINES["r9-390"] + amd_sensors(), 270)
    silent = decide(MACHINES["r9-390"] + after(first), 270)
    assert (silent.is_due, silent.wanted) == (False, first.wanted)
    assert "offers no power cap" in silent.notices[0]


def test_a_jetson_mode_is_found_by_name_and_given_back(decide):
    done = decide(orin_nano(), mode="maxn_super")
    assert done.now.mode == ("MAXN_SUPER", 2)
    assert not decide(orin_nano("MAXN_SUPER") + after(done), mode="MAXN_SUPER").is_due
    assert decide(orin_nano("MAXN_SUPER") + after(done)).now.mode == ("15W", 0)


@pytest.mark.parametrize(
    ("machine", "settings", "message"),
    [
        (orin_nano(), {"mode": "MAXN"}, "this board's modes: 15W, 25W, MAXN_SUPER"),
        (MACHINES["orin-nano"], {"mode": "MAXN"}, "names no mode to go back to"),
        (RADEON, {"watts": -5}, "power_gpu_watts has -5"),
        (two_cards(), {"by_card": {"3060": "150 W"}}, "has '150 W'"),
        (two_cards(), {"by_card": {"4090": 150}}, "none of this host's GPUs"),
    ],
)
def test_refusals(machine, settings, message, decide):
    with pytest.raises(Refusal, match=message):
        decide(machine, **settings)


def test_an_amd_cap_is_written_in_microwatts(decide, run_script, tmp_path):
    RADEON.machine(tmp_path)
    assert run_script(decide(RADEON, 270).now).returncode == 0
    assert (tmp_path / AMD_HWMON[1:] / "power1_cap").read_text() == "270000000\n"


def test_a_missing_card_fails_the_script_but_not_the_other_cards(decide, run_script, tmp_path):
    caps = decide(two_cards(), 150).now.caps
    assert run_script(power.State(dict(reversed(caps.items())))).returncode == 1
    assert (tmp_path / "cap").read_text() == "150\n"


def test_a_mode_is_set_but_never_by_rebooting(decide, run_script, tmp_path):
    assert run_script(decide(orin_nano(), mode="25W").now).returncode == 0
    refused = run_script(decide(orin_nano("25W"), mode="MAXN_SUPER").now)
    assert (refused.returncode, "sudo nvpmodel -m 2" in refused.stderr) == (1, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("mode", "25W\n")]
