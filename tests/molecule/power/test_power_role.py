"""The tests run in order. The stand-in card allows 100 to 212 W and starts with 170."""

import pytest
from support.serving import eventually

LEFT = "find /var/lib /etc/systemd/system -path '*llamaherd*' -name '*power*'"


@pytest.fixture
def cap(lab):
    def read():
        __, persistence, *__, watts, __, __, __ = lab.exec("card", "nvidia-smi --query-gpu=all").stdout.split(", ")
        return float(watts), persistence

    return read


def test_the_cap_is_clamped_and_a_host_without_a_card_is_untouched(lab, cap):
    assert cap() == (100, "Enabled")
    assert not lab.output("plain", LEFT)


def test_it_is_back_after_a_reboot_even_if_the_driver_is_late(lab, cap):
    lab.remote("card").shell("mv /usr/bin/nvidia-smi /root")
    lab.reboot("card")
    eventually(lambda: "not found" in lab.exec("card", "journalctl -b -u llamaherd-power").stdout)
    lab.remote("card").shell("mv /root/nvidia-smi /usr/bin")
    assert eventually(lambda: cap() == (100, "Enabled"))


def test_a_deleted_unit_is_repaired(lab, site):
    lab.remote("card").shell("rm /etc/systemd/system/llamaherd-power.service")
    site("--tags=power")
    assert lab.exec("card", "systemctl is-enabled llamaherd-power").stdout == "enabled\n"


def test_without_the_variable_the_original_comes_back(lab, site, cap):
    site("--tags=power", "-e", "power_gpu_watts=0")
    assert cap() == (170, "Disabled")
    assert not lab.output("card", LEFT)


def test_reset_restores_the_cap_that_the_owner_had_set(lab, site, llamaherd, cap):
    lab.exec("card", "nvidia-smi -i 0000:0a:00.0 -pm 1; nvidia-smi -i 0000:0a:00.0 -pl 200")
    site("--tags=power")
    assert cap() == (100, "Enabled")
    result = llamaherd("reset", "--yes")
    assert result.returncode == 0, result.stderr
    assert cap() == (200, "Enabled")
    assert not lab.output("card", LEFT)
