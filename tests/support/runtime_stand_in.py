"""Stands in for systemd under llamaherd.node.apply. It starts no process, and notes what it is told."""

import json
import os
import time

from llamaherd.node import proc
from llamaherd.node.service import write_text


class RuntimeStandIn:
    name = "systemd"

    def __init__(self, home):
        self.home = home
        self.running, self.at_boot = set(), set()
        self.events, self.detached = [], []
        self.crashing_models = set()

    def is_running(self, name):
        return name in self.running

    def differs(self, service):
        return False

    def start(self, services):
        for service in services:
            self.running.add(service["name"])
            self.events.append(("start", service["name"]))
            state = {"state": "ready", "since": time.time(), "pid": os.getpid()}
            state["started"] = proc.usage(os.getpid()).started
            if service["model"] in self.crashing_models:
                state |= {"state": "failed", "error": "out of memory"}
            write_text(self.home.state_file(service["name"]), json.dumps(state))

    def stop(self, names):
        self.running -= set(names)
        self.events += [("stop", name) for name in names]

    def enable(self, names):
        before, self.at_boot = self.at_boot, set(names)
        return before != self.at_boot

    def remove(self, names):
        pass

    def detach(self, argv):
        self.detached.append(argv)
