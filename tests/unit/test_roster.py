"""Which hosts a run goes without."""

import pytest

from llamaherd.cluster.preflight.roster import Roster

EVERYONE = ["boss", "a", "b"]


def roster(silent=(), limit=tuple(EVERYONE), known=tuple(EVERYONE), was_absent=None, **wishes):
    answers = {name: name not in silent for name in limit}
    return Roster("boss", EVERYONE, answers, known, was_absent or {}, **wishes)


@pytest.mark.parametrize(
    ("situation", "absent"),
    [
        ({}, {}),
        ({"silent": ["a"]}, {"a": "down"}),
        ({"silent": ["a"], "known": ["boss", "b"]}, {}),
        ({"silent": ["boss"]}, {}),
        ({"was_absent": {"a": "down"}}, {}),
        ({"was_absent": {"a": "down"}, "limit": ["b"]}, {"a": "down"}),
        ({"limit": ["b"]}, {}),
        ({"pause": ["a", "boss"]}, {"a": "paused", "boss": "paused"}),
        ({"was_absent": {"a": "paused"}, "silent": ["a"]}, {"a": "paused"}),
        ({"was_absent": {"a": "paused", "b": "paused"}, "resume": ["a"]}, {"b": "paused"}),
        ({"was_absent": {"a": "paused"}, "resume": ["a"], "silent": ["a"]}, {"a": "down"}),
        ({"was_absent": {"gone": "paused"}}, {}),
    ],
)
def test_who_is_absent(situation, absent):
    assert roster(**situation).absent == absent


def test_a_paused_controller_still_runs_its_tasks():
    roll = roster(pause=["boss", "a"])
    assert (roll.serving, roll.untouched) == (["b"], ["a"])


def test_a_leaving_host_counts_as_deleted_from_the_inventory():
    roll = roster(known=[*EVERYONE, "gone"], leave=["a"], silent=["a"])
    assert (roll.departed, roll.untouched, roll.absent) == (["a", "gone"], ["a"], {})


def test_hosts_that_hold_state_cannot_leave_and_names_are_checked():
    first, second, third = roster(pause=["bos"], leave=["boss", "a", "b"]).problems(k3s_servers=["a"])
    assert first == "there is no node 'bos'. Did you mean 'boss'?"
    assert second.startswith("boss holds the state")
    assert third.startswith("a holds the state")
