"""The verbs of llamaherd-node. Those for the control machine take JSON on standard input and answer in JSON."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from typing import Any

from . import apply, client, drain, firewall, head, image, permits, report, worker
from .engine import Engine
from .runtimes import Processes, Runtime, Systemd, service_files
from .service import Failure, Home

_USAGE = "usage: llamaherd-node status | logs LINES [--follow] | run SERVICE [--attached]"


def dispatch(home: Home) -> None:
    verb, *arguments = sys.argv[1:] or [""]
    os.umask(0o027 if verb == "run" else 0o022)
    try:
        if verb == "run":
            engine = Engine(home, home.service(arguments[0]), print_log="--print-log" in arguments)
            _run(engine, attached="--attached" in arguments)
        elif verb in ("guard", "release"):
            (firewall.guard if verb == "guard" else firewall.release)(home.service(arguments[0]))
        elif verb in ("permit", "withdraw"):
            (permits.issue if verb == "permit" else permits.withdraw)(arguments[0])
        elif verb == "pod":
            permits.serve_when_permitted(home, arguments[0])
        elif verb == "watch-lease":
            apply.watch_lease(home, _runtime(home, arguments[0]))
        elif verb == "watch":
            from .watch import watch  # every other verb starts sooner without the sensors

            watch(home, **json.loads(sys.stdin.readline()))
        elif verb == "logs":
            report.print_logs(home, int(arguments[0]), "--follow" in arguments)
        else:
            print(json.dumps(_answer(home, verb)))
    except Failure as failure:
        sys.exit(str(failure))


def _answer(home: Home, verb: str) -> Any:
    if verb not in ("apply", "adopt", "drain", "restore", "stop", "wait", "send", "image", "files"):
        raise Failure(_USAGE)
    request = json.load(sys.stdin)
    if verb == "send":
        return client.send_all(request["requests"], home.api_key(), request["at_once"])
    if verb == "drain":
        return drain.drain(request["heads"], home.api_key())
    if verb == "image":
        return image.prepare(home, request["check"])
    if verb == "files":
        return service_files(home, request["services"])
    if verb == "wait":
        return apply.wait_until_ready(home, request["services"])
    runtime = _runtime(home, request["runtime"])
    if verb == "restore":
        return apply.restore(home, runtime)
    if verb == "adopt":
        return apply.adopt(home, runtime, request["services"])
    if verb == "stop":
        return apply.apply(home, runtime, [], commit=True, check=request["check"])
    changed = apply.apply(home, runtime, request["services"], request["commit"], request["check"], request["spare"])
    if request["commit"] and not request["check"]:
        apply.drop_unused(home, request["keeps_key"])
    if not request["commit"]:
        apply.wait_until_ready(home, [service for service in request["services"] if service["role"] == "worker"])
    return changed


def _runtime(home: Home, name: str) -> Runtime:
    return Processes(home) if name == Processes.name else Systemd(home)


def _end_with_input() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _run(engine: Engine, attached: bool) -> None:
    """An attached service ends when its standard input closes, so it cannot outlive whoever started it."""
    if attached:
        threading.Thread(target=_end_with_input, daemon=True).start()
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, lambda *__: sys.exit())
    try:
        engine.report("starting")
        (head if engine.service["role"] == "head" else worker).Supervisor(engine).run()
    except (Failure, OSError) as failure:
        engine.report("failed", str(failure))
        raise Failure(str(failure)) from None
    finally:
        engine.stop()
