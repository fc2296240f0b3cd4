import os
import subprocess
import sys

import pytest

from llamaherd.node.job.window import is_open, normalized


@pytest.mark.parametrize(
    ("text", "window"),
    [
        ("23:00-06:00", "23:00-06:00"),
        (" 9:30 \N{EN DASH} 24:00", "09:30-00:00"),
        *((text, None) for text in ("23-6", "23:00", "11pm-6am", "25:00-06:00", "23:60-06:00", "24:30-06:00")),
        *((text, None) for text in ("06:00-6:00", "00:00-24:00", "23:00-06:00,12:00-13:00")),
    ],
)
def test_what_a_window_may_look_like(text, window):
    assert normalized(text) == window


@pytest.mark.parametrize(
    ("window", "open_at"),
    [
        ("23:00-06:00", ["00:00", "05:59", "23:00"]),
        ("06:00-23:00", ["06:00", "22:59"]),
        ("23:00-00:00", ["23:00"]),
        ("", ["00:00", "05:59", "06:00", "22:59", "23:00"]),
    ],
)
def test_it_opens_with_its_first_time_and_closes_with_its_second(window, open_at):
    assert [clock for clock in ("00:00", "05:59", "06:00", "22:59", "23:00") if is_open(window, clock)] == open_at


def test_a_bad_window_is_refused_before_anything_is_set_up(tmp_path):
    (tmp_path / "in.txt").write_text("Hello")
    command = [sys.executable, "-m", "llamaherd", "batch", "in.txt", "out.jsonl", "-mowner/repo", "--window=11pm-6am"]
    environment = {name: it for name, it in os.environ.items() if not name.startswith(("XDG_", "LLAMAHERD_"))}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment | {"HOME": str(tmp_path)}, capture_output=True, text=True, check=False
    )
    assert (result.returncode, "The window '11pm-6am' will not do" in result.stderr) == (2, True), result.stderr
    assert not list(tmp_path.rglob("llama.cpp"))
