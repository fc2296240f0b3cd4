"""The chat of `run` in a real terminal, against llama.cpp with a small context."""

import re
import socket
import subprocess
import sys

import pexpect
import pytest
from support.serving import eventually

from llamaherd.node import web

CONTEXT = 512
SPEED = r"[\d.]+ tokens/s, (\d+) of 512 tokens of context"
UP, HOME = "\x1b[A", "\x01"
PROGRAM = f"""
import sys
from llamaherd.cli.chat import Chat
Chat(lambda: sys.argv[1], "key", "small", {CONTEXT}, 0).converse()
"""


@pytest.fixture(scope="module")
def endpoint(engine, small_model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size {CONTEXT} --parallel 1 --threads 1 --offline".split()
    with subprocess.Popen([engine / "llama", "serve", "-m", small_model, *options], stderr=subprocess.DEVNULL) as head:
        try:
            eventually(lambda: web.ask(f"http://127.0.0.1:{port}/health"))
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            head.terminate()


@pytest.fixture
def terminal(endpoint, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    with pexpect.spawn(sys.executable, ["-c", PROGRAM, endpoint], encoding="utf-8", timeout=120) as terminal:
        terminal.delaybeforesend = None
        terminal.expect(">>> ")
        yield terminal


def enter(terminal, keys):
    terminal.sendline(keys)
    terminal.expect(">>> ")
    return terminal.before


def used(shown):
    return int(re.search(SPEED, shown)[1])


def test_earlier_turns_are_sent_again_until_they_are_cleared(terminal):
    first = enter(terminal, "What is the capital of France?")
    assert "Paris" in first
    assert used(enter(terminal, "What is the capital of France?")) > used(first)
    enter(terminal, "/clear")
    assert used(enter(terminal, UP + UP)) == used(first)
    terminal.sendeof()
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_a_line_can_be_edited_and_several_can_be_sent_as_one(terminal):
    assert "Paris" in enter(terminal, f"the capital of France?{HOME}What is ")
    enter(terminal, "/clear")
    shown = enter(terminal, '"""What is the capital\nof Italy?"""')
    assert ("Rome" in shown, len(re.findall(SPEED, shown))) == (True, 1)


def test_ctrl_c_stops_only_the_answer(terminal):
    terminal.sendline("Write a very long story about a dragon.")
    terminal.expect(r"dragon\.\r\n.{20}")
    terminal.sendintr()
    terminal.expect(">>> ")
    assert not re.search(f"{SPEED}|Traceback", terminal.before)
    enter(terminal, "/clear")
    assert "Paris" in enter(terminal, "What is the capital of France?")
    terminal.sendline("/bye")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_a_conversation_that_outgrows_the_context_forgets_its_beginning(terminal):
    question = "apple " * 150 + "What is the capital of France?"
    shown = [enter(terminal, question) for __ in range(3)]
    assert all(re.search(SPEED, text) for text in shown)
    assert "To make room" in "".join(shown)
    enter(terminal, "/clear")
    assert "filled the context" in enter(terminal, "apple " * 465 + "Write a very long story.")
    refusal = enter(terminal, "pear " * 600)
    assert ("served with a context of 512" in refusal, "To make room" in refusal) == (True, False)
