"""64 clients at once for five minutes, some hanging up. LLAMAHERD_TEST_CROWD_SECONDS changes the length."""

import http.client
import json
import os
import random
import select
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from support.serving import answer, eventually

CLIENTS = QUEUE = 64
SECONDS = float(os.environ.get("LLAMAHERD_TEST_CROWD_SECONDS", 300))
MIB = 2**20
WORDS = ["river", "stone", "lamp", "window", "garden", "cloud", "engine", "paper", "violin", "harbour"]


def begin(status, prompt, tokens, stream=True, upload=1.0):
    """A connection with a request on it, or with that share of one."""
    request = {"model": "chat", "messages": [{"role": "user", "content": prompt}], "stream": stream}
    body = json.dumps({**request, "max_tokens": tokens, "ignore_eos": True}).encode()
    headers = {"Authorization": f"Bearer {Path(status['api_key_file']).read_text()}", "Content-Length": len(body)}
    connection = http.client.HTTPConnection(urlsplit(status["endpoint"]).netloc, timeout=600)
    connection.request("POST", "/v1/chat/completions", body[: int(upload * len(body))], headers)
    return connection


def visit(status, chance):
    """One request, and how it ended."""
    prompt = " ".join(chance.choices(WORDS, k=chance.randint(1, 12)))
    habit = chance.choice(["streams"] * 3 + ["waits"] * 3 + ["leaves unread", "leaves midway", "leaves in upload"])
    tokens = 2000 if habit.startswith("leaves") else 8
    connection = begin(status, prompt, tokens, habit != "waits", 0.5 if habit == "leaves in upload" else 1)
    try:
        if habit in ("leaves unread", "leaves in upload"):
            time.sleep(chance.random())
            return habit
        response = connection.getresponse()
        if response.status != 200:
            return response.status
        if habit == "leaves midway":
            return habit if response.readline().startswith(b"data:") else "empty"
        return habit if b'"finish_reason":"length"' in response.read() else "cut"
    finally:
        connection.close()


def crowd(status, seconds):
    deadline = time.monotonic() + seconds

    def client(number):
        chance, outcomes = random.Random(f"{seconds} {number}"), Counter()
        while time.monotonic() < deadline:
            outcomes[visit(status, chance)] += 1
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, range(CLIENTS)), Counter())


def memory(lab, status):
    """The resident bytes of each head and worker, and of HAProxy's newest process, by role, host and process id."""
    pid, kib = lab.exec("controller", "ps -o pid=,rss= -p $(pgrep -nx haproxy)").stdout.split()
    return {
        **{(it["role"], it["host"], it["pid"]): it["resident_bytes"] for it in status["services"]},
        ("gateway", "controller", int(pid)): int(kib) * 1024,
    }


def planned(status, host):
    groups = (group for model in status["models"] for group in model["groups"])
    return sum(device["bytes"] for group in groups for device in group["devices"] if device["node"] == host)


def test_a_crowd_crashes_nothing_and_leaves_no_memory_behind(lab, look):
    status = eventually(lambda: (status := look())["healthy"] and status)
    crowd(status, SECONDS / 10)  # buffers become resident when they are first used
    before = memory(lab, look())
    outcomes = crowd(status, SECONDS)
    after = memory(lab, look())
    print(outcomes, {name: (before.get(name, 0) // MIB, size // MIB) for name, size in after.items()})
    assert set(outcomes) == {"streams", "waits", "leaves unread", "leaves midway", "leaves in upload"}
    assert after.keys() == before.keys()
    for (role, host, pid), size in after.items():
        # A worker fills its cache of graphs and empties it, again and again. The plan allows for a full one.
        assert size < (planned(status, host) if role == "worker" else 1.05 * before[role, host, pid] + 8 * MIB), role
    assert "Paris" in answer(status, "chat")


def test_past_the_queues_limit_requests_are_turned_away_while_the_first_are_still_running(look):
    status = look()
    slots = sum(group["slots"] for model in status["models"] if model["name"] == "chat" for group in model["groups"])
    connections = [begin(status, f"Story {number}", 2000) for number in range(slots + QUEUE + 200)]
    try:
        sockets = [connection.sock for connection in connections]
        eventually(lambda: len(select.select(sockets, [], [], 0)[0]) >= slots + 200)
        answered = select.select(sockets, [], [], 0)[0]
        assert Counter(it.getresponse().status for it in connections if it.sock in answered) == {200: slots, 429: 200}
    finally:
        for connection in connections:
            connection.close()
    eventually(lambda: begin(status, "Any room?", 1, stream=False).getresponse().status == 200)
    assert "Paris" in answer(status, "chat")
