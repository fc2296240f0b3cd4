"""What starts and stops a service: systemd on a cluster, plain processes on one user's machine."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Union

from . import proc
from .service import USER, Failure, Home, Service, supervisor_pid, write_text

_UNITS = Path("/etc/systemd/system")
_WANTED = _UNITS / "multi-user.target.wants"


class Processes:
    """Plain processes, for which nothing is installed."""

    name = "process"

    def __init__(self, home: Home) -> None:
        self.home = home

    def is_running(self, name: str) -> bool:
        return supervisor_pid(self.home, name) is not None

    def differs(self, service: Service) -> bool:
        return False

    def start(self, services: list[Service]) -> None:
        for service in services:
            self.detach([str(self.home.program), "run", service["name"]])

    def stop(self, names: list[str]) -> None:
        for name in names:
            if pid := supervisor_pid(self.home, name):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
                while proc.usage(pid):
                    time.sleep(0.05)

    def enable(self, names: list[str]) -> bool:
        return False

    def remove(self, names: list[str]) -> None:
        """Nothing was installed."""

    def detach(self, argv: list[str]) -> None:
        """Run a command that outlives this SSH connection."""
        quiet = subprocess.DEVNULL
        subprocess.Popen(argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


class Systemd:
    name = "systemd"

    def __init__(self, home: Home) -> None:
        self.home = home

    def is_running(self, name: str) -> bool:
        return _systemctl("show", "--value", "-p", "ActiveState", _unit(name)) in ("active", "activating")

    def differs(self, service: Service) -> bool:
        """Whether the service is not installed as it should be."""
        path = _UNITS / _unit(service["name"])
        return not path.exists() or path.read_text() != unit_text(self.home, service)

    def start(self, services: list[Service]) -> None:
        # A service that moves into or out of a pod must be stopped by the unit that started it.
        self.stop([it["name"] for it in services if self.differs(it) and self.is_running(it["name"])])
        for service in services:
            folder = self.home.run_dir(service["name"])
            folder.mkdir(exist_ok=True)
            # The folder above hands down the login user's group, which lets `logs` work without sudo.
            subprocess.run(["chown", USER, folder], check=True)
        if [
            service
            for service in services
            if write_text(_UNITS / _unit(service["name"]), unit_text(self.home, service))
        ]:
            _systemctl("daemon-reload")
        for service in services:
            _systemctl("restart", _unit(service["name"]))

    def stop(self, names: list[str]) -> None:
        if names:
            _systemctl("stop", *map(_unit, names))

    def enable(self, names: list[str]) -> bool:
        """Make these services, and no others, start at boot. Says whether that was a change."""
        wanted, enabled = set(map(_unit, names)), {link.name for link in _WANTED.glob(_unit("*"))}
        for unit in enabled - wanted:
            (_WANTED / unit).unlink()
        if wanted - enabled:
            _systemctl("enable", *(wanted - enabled))
        return wanted != enabled

    def remove(self, names: list[str]) -> None:
        for name in names:
            (_UNITS / _unit(name)).unlink(missing_ok=True)

    def detach(self, argv: list[str]) -> None:
        subprocess.run(["systemd-run", "--quiet", "--collect", *argv], check=True)


Runtime = Union[Processes, Systemd]


def service_files(home: Home, services: list[Service] | None) -> dict[str, str]:
    """The text of each service's unit and description, by path: as they are, or as `services` would have them."""
    if services is None:
        paths = [*_UNITS.glob(_unit("*")), *map(home.service_file, home.service_names())]
        return {str(path): path.read_text(errors="replace") for path in paths}
    units = {str(_UNITS / _unit(it["name"])): unit_text(home, it) for it in services}
    return {**units, **{str(home.service_file(it["name"])): json.dumps(it, indent=1) for it in services}}


def gpu_groups() -> list[grp.struct_group]:
    return [group for group in grp.getgrall() if group.gr_name in ("video", "render")]


def unit_text(home: Home, service: Service) -> str:
    # nftables.service flushes all tables when it loads. Hence the ordering and the reload.
    return f"""[Unit]
Description=llama.cpp {service["role"]} of llamaherd
Wants=network-online.target
After=network-online.target nftables.service
ReloadPropagatedFrom=nftables.service
StartLimitIntervalSec=0

[Service]
{(_permitting if service.get("in_pod") else _running)(home, service)}
[Install]
WantedBy=multi-user.target
"""


def _permitting(home: Home, service: Service) -> str:
    """If the pod does not stop in time, the rules stay."""
    program, name = quoted(home.program), service["name"]
    return f"""Type=oneshot
RemainAfterExit=yes
ExecStart={program} guard {name}
ExecStart={program} permit {name}
ExecReload={program} guard {name}
ExecStop={program} withdraw {name}
ExecStop={program} release {name}
TimeoutStopSec=20
"""


def _running(home: Home, service: Service) -> str:
    program, name = quoted(home.program), service["name"]
    needs_homes = any(path.startswith(("/home/", "/root/")) for path in (str(home.program), *service["files"]))
    groups = " ".join(group.gr_name for group in gpu_groups())
    devices = f"SupplementaryGroups={groups}" if service["uses_gpu"] else "PrivateDevices=yes"
    # IPAddressDeny is a second fence, which no firewall tool touches.
    return f"""User={USER}
ExecStartPre=+{program} guard {name}
ExecStart={program} run {name}
ExecReload=+{program} guard {name}
ExecStopPost=+{program} release {name}
Restart=always
RestartSec=2
TimeoutStopSec=20
OOMScoreAdjust=500
IPAddressDeny=any
IPAddressAllow={" ".join(service["peers"])}
{devices}
UMask=0027
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome={"read-only" if needs_homes else "yes"}
ReadWritePaths={quoted(home.run_dir(name))}
{f"InaccessiblePaths={quoted(home.key_file.parent)}" if service["role"] == "worker" else ""}
PrivateTmp=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectControlGroups=yes
RestrictAddressFamilies=AF_INET AF_UNIX AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=~@clock @debug @module @mount @obsolete @reboot @swap
SystemCallErrorNumber=EPERM
"""


def quoted(path: Path | str) -> str:
    return '"{}"'.format(str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))


def _unit(name: str) -> str:
    return f"llamaherd@{name}.service"


def _systemctl(*arguments: str) -> str:
    result = subprocess.run(["systemctl", *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        log = subprocess.run(
            ["journalctl", "-o", "cat", "-n", "8", "-u", arguments[-1]], capture_output=True, text=True, check=False
        )
        raise Failure(f"systemctl {' '.join(arguments)} failed:\n{log.stdout or result.stderr}")
    return result.stdout.strip()
