"""Dealing prompts, on a simulated clock; and rank 0's storage, with scripted messages."""

import json
import sqlite3
import threading
from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llamaherd.batch.follow import progress_text
from llamaherd.node.job import coordinator, work_period
from llamaherd.node.job.dispatcher import Dispatcher
from llamaherd.node.job.job import Batch
from llamaherd.node.service import Failure


def simulate(speeds, lengths, predicted=None, slots=8):
    """Each head divides its tokens per second among the prompts that it holds. Returns the end and who answered."""
    heads = [{"slots": slots, "predicted_tps": speed} for speed in predicted or speeds]
    dispatcher, now, answered_by = Dispatcher(heads, enumerate(lengths), len(lengths), 0), 0, {}
    for head in dispatcher.heads:
        head.ready = True
    left = {}
    while dispatcher.unanswered:
        left.update({(head, number): length for head, number, length in dispatcher.dispatch(now)})
        held = Counter(head for head, __ in left)
        assert max(held.values()) <= slots
        rates = {key: speeds[key[0]] / held[key[0]] for key in left}
        head, number = first = min(left, key=lambda key: left[key] / rates[key])
        step = left[first] / rates[first]
        now, left = now + step, {key: tokens - step * rates[key] for key, tokens in left.items() if key != first}
        if dispatcher.answered(head, number, lengths[number]):
            assert number not in answered_by
            answered_by[number] = head
    return now, answered_by


UNEVEN = [20 + 37 * n % 200 for n in range(200)]


@pytest.mark.parametrize("speeds", [[100, 100], [100, 100, 25], [1000, 20, 20, 20], [100, 60, 30, 10]])
def test_every_head_adds_its_share_and_none_holds_up_the_end(speeds):
    end, answered_by = simulate(speeds, UNEVEN)
    assert end < 1.06 * sum(UNEVEN) / sum(speeds)
    assert set(answered_by.values()) == set(range(len(speeds)))


def test_a_head_that_was_predicted_fastest_and_is_nearly_frozen_loses_its_prompts():
    end, answered_by = simulate([100, 0.001], UNEVEN, predicted=[100, 400])
    assert end < 1.05 * sum(UNEVEN) / 100
    assert set(answered_by.values()) == {0}


@settings(deadline=None)
@given(
    st.lists(st.tuples(st.floats(0.1, 1000), st.floats(0.1, 1000)), min_size=1, max_size=5),
    st.lists(st.integers(1, 500), min_size=1, max_size=40),
    st.integers(1, 8),
)
def test_each_prompt_is_answered_once_whatever_was_predicted(heads, lengths, slots):
    speeds, predicted = zip(*heads, strict=True)
    assert sorted(simulate(speeds, lengths, predicted, slots)[1]) == list(range(len(lengths)))


class Echo:
    """Rank 1. It answers the newest prompt first, and after `answers` of them says `last_words` and no more."""

    def __init__(self, answers=100, last_words=()):
        self.answers, self.last_words, self.asked, self.held = answers, list(last_words), [], []

    def send(self, rank, kind, **prompt):
        if kind == "prompt":
            self.asked.append(prompt["number"])
            self.held.append(prompt)

    def arrived(self):
        if not self.asked:
            yield 1, {"kind": "ready", "head": 0}
        elif self.answers:
            self.answers -= 1
            prompt = self.held.pop()
            status, body = (400, {"error": {"type": "long"}}) if prompt["number"] == 3 else (200, prompt["body"])
            yield 1, {**prompt, "kind": "answer", "status": status, "body": body}
        else:
            yield from ((1, message) for message in self.last_words)


JOB = {
    "batch": "b",
    "prompts": 10,
    "window": "",
    "ranks": [{"host": "pi"}, {"host": "nano"}],
    "heads": [{"name": "nano/CPU", "rank": 1, "slots": 3, "predicted_tps": 10}],
}


@pytest.fixture
def batch(tmp_path):
    batch = Batch(tmp_path)
    batch.work.mkdir()
    batch.requests.write_text("".join(json.dumps({"custom_id": f"p{n}", "body": {"n": n}}) + "\n" for n in range(10)))
    return batch


def test_a_second_launch_asks_only_for_what_the_first_did_not_store(batch):
    coordinator.coordinate(JOB, batch, Echo(4, [{"kind": "failed", "error": "the head does not start"}]))
    assert (batch.progress()["state"], batch.progress()["error"]) == ("failed", "nano: the head does not start")
    coordinator.coordinate(JOB, batch, second := Echo())
    assert second.asked == [1, 2, 7, 8, 9, 10]
    records = list(map(json.loads, batch.answers.read_text().splitlines()))
    assert [record["custom_id"] for record in records] == [f"p{n}" for n in range(10)]
    assert [record["response"]["body"].get("n") for record in records] == [0, 1, None, *range(3, 10)]
    assert [record["error"]["code"] for record in records if record["error"]] == ["long"]
    assert batch.progress().items() >= {"state": "finished", "answered": 10, "answered_earlier": 4, "failed": 1}.items()


class NightWindow(Echo):
    """It sets the clock: morning comes with its fourth answer, and night once it has been found paused."""

    def __init__(self, batch):
        super().__init__(4)
        self.batch, self.clock, self.messages, self.shown = batch, "05:59", [], None

    def send(self, rank, kind, **prompt):
        super().send(rank, kind, **prompt)
        self.messages += [(kind, self.clock)] * (kind != "prompt" or self.clock == "06:00")
        if kind == "pause":
            late = {**self.held[0], "kind": "answer", "status": 200}
            self.last_words, self.held = [late, {"kind": "paused"}], []
        elif kind == "work" and self.asked:
            self.answers, self.asked = 100, []

    def arrived(self):
        if self.batch.progress().get("state") == "waiting" and not self.shown:
            self.clock, self.shown = "23:00", progress_text(self.batch.progress())
        yield from super().arrived()
        if not self.answers and not self.shown:
            self.clock = "06:00"


def test_prompts_that_the_window_cuts_off_are_asked_again_when_it_opens(batch, monkeypatch):
    rank = NightWindow(batch)
    monkeypatch.setattr(coordinator.time, "strftime", lambda __: rank.clock)
    coordinator.coordinate({**JOB, "window": "23:00-06:00"}, batch, rank)
    assert rank.messages == [("work", "05:59"), ("pause", "06:00"), ("work", "23:00"), ("stop", "23:00")]
    assert rank.shown == "4 of 10 answered, waiting for 23:00-06:00 (controller's time: 06:00)"
    assert rank.asked == [1, 2, 7, 8, 9, 10]
    assert [json.loads(it)["custom_id"] for it in batch.answers.read_text().splitlines()] == [
        f"p{n}" for n in range(10)
    ]


def test_a_silent_rank_ends_the_job(batch, monkeypatch):
    monkeypatch.setattr(coordinator, "_SILENT_SECONDS", 0.5)
    coordinator.coordinate(JOB, batch, Echo(answers=2))
    assert batch.progress()["error"].startswith("nano: nothing was heard")


def test_answers_in_a_newer_format_are_left_alone(batch):
    sqlite3.connect(batch.database).execute("PRAGMA user_version = 2")
    coordinator.coordinate(JOB, batch, Echo())
    assert "newer llamaherd" in batch.progress()["error"]


@pytest.mark.parametrize(
    ("crashes", "returns", "status"),
    [(1, 1, 200), (2, 2, 200), (3, 3, None), (2, 1, "unanswered"), (3, 2, "unanswered")],
    ids=["another's crash", "a worker dies twice", "guilty", "a node is lost in the retry", "and in the last"],
)
def test_a_prompt_fails_only_if_it_keeps_crashing_a_head_that_comes_back(monkeypatch, crashes, returns, status):
    over, posts, looks = threading.Event(), count(), count()

    def post(*__):
        if next(posts) < crashes:
            raise Failure("the connection was reset")
        return 200, {}

    client = work_period.Client({"service": "head", "url": "", "slots": 2}, "key", over)
    monkeypatch.setattr(client, "_post", post)
    monkeypatch.setattr(work_period.web, "ask", lambda __: next(looks) < returns or over.set())
    assert (client.answer("/", {}) or ["unanswered"])[0] == status
