"""Write a job's prompts, run it, and read its answers."""

import contextlib
import json
import re
import struct
import subprocess
import sys
import time


def write_prompts(path, count, tokens=16):
    """Each prompt demands an answer that starts with its own number, which shows that no two were mixed up."""
    requests = (
        {"id": f"p{n}", "prompt": f"Say {n}.", "max_tokens": tokens, "grammar": f'root ::= "{n}:" [a-z ]{{200}}'}
        for n in range(count)
    )
    path.write_text("".join(f"{json.dumps(request)}\n" for request in requests))
    return path


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def text(record):
    return record["response"]["body"]["choices"][0]["message"]["content"]


def assert_each_answered_once(path, count):
    found = [(record["custom_id"], text(record).partition(":")[0]) for record in records(path)]
    assert found == [(f"p{n}", str(n)) for n in range(count)]


def await_line(process, pattern):
    """Read a running command's progress until a line matches."""
    seen = []
    for line in process.stderr:
        seen.append(line)
        if match := re.search(pattern, line):
            return match
    raise AssertionError("".join(seen))


def await_answers(process):
    """Return how many answers are stored, once there are some and the job is at work."""
    return int(await_line(process, r"^([1-9]\d*) of \d+ answered.*tokens/s")[1])


class Job:
    """`llamaherd batch` on a lab."""

    def __init__(self, lab, folder):
        self.lab, self.prompts, self.output = lab, folder / "prompts.jsonl", folder / "answers.jsonl"

    def start(self, *options, program=(sys.executable, "-m", "llamaherd")):
        command = [*program, "batch", self.prompts, self.output, "--json", *options]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*command, "-i", self.lab.folder], text=True, **pipes)

    def finish(self, process, expect=0):
        output, errors = process.communicate(timeout=600)
        assert (process.returncode, "Traceback" in errors) == (expect, False), errors
        return errors if expect else json.loads(output)

    def run(self, *options, expect=0):
        return self.finish(self.start(*options), expect)


@contextlib.contextmanager
def faraway_clock(lab, host):
    """Puts a host in a time zone that no other has. Yields what its clock will show in so many minutes."""
    offset = 7 * 3600 + 20 * 60
    zone = struct.pack(">4s16x6l", b"TZif", 0, 0, 0, 0, 1, 4) + struct.pack(">l2x4s", offset, b"FAR")
    lab.remote(host).shell("rm -f /etc/localtime; cat > /etc/localtime", stdin=zone)
    try:
        yield lambda minutes: time.strftime("%H:%M", time.gmtime(time.time() + offset + 60 * minutes))
    finally:
        lab.remote(host).run(["rm", "/etc/localtime"])
