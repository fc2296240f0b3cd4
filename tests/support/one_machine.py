"""A fresh clone and a user without root, whose cache outlasts the test run so that llama.cpp is built only once."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
_PASSED_ON = ("PIP_", "HF_", "SSL_", "REQUESTS_", "LANG")


class OneMachine:
    def __init__(self):
        is_root = os.geteuid() == 0
        user = pwd.getpwnam("nobody") if is_root else pwd.getpwuid(os.geteuid())
        cache = Path("/var/cache" if is_root else os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.clone, self.home = cache / "llamaherd-tests" / "clone", cache / "llamaherd-tests" / "home"
        self.state, self.store = self.home / ".local/state/llamaherd", self.home / ".cache/llamaherd/store"
        self.home.mkdir(parents=True, exist_ok=True)
        os.chown(self.home, user.pw_uid, user.pw_gid)
        self._identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if is_root else {}
        self._environment = {
            **{
                name: value
                for name, value in os.environ.items()
                if name.startswith(_PASSED_ON) or "proxy" in name.lower()
            },
            "HOME": str(self.home),
            "PATH": "/usr/local/bin:/usr/bin:/bin" if is_root else os.environ["PATH"],
        }
        shutil.rmtree(self.clone, ignore_errors=True)
        shutil.copytree(CHECKOUT, self.clone, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))

    def forget_state(self):
        shutil.rmtree(self.state, ignore_errors=True)

    def start(self, *arguments, through=(), **environment):
        return subprocess.Popen(
            [*through, self.clone / "scripts" / "llamaherd", *arguments],
            cwd=self.clone,
            env=self._environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **self._identity,
        )

    def run(self, *arguments, expect=0, **environment):
        process = self.start(*arguments, **environment)
        output, errors = process.communicate()
        assert process.returncode == expect, output + errors
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)
