"""The line by which a long task tells the user what it is doing. It reads well in plain Ansible output too."""

import re

_LINE = re.compile(r"progress: \[(.*?)\] (.*)")


def progress_line(host: str, text: str) -> str:
    """Without a host, it is an announcement that stays on the screen."""
    return f"progress: [{host}] {text}"


def parse_progress(line: str) -> tuple[str, str] | None:
    match = _LINE.match(line)
    return (match[1], match[2]) if match else None
