import math

import pytest
from support.planned import cluster_of, nodes_of
from support.shapes import DENSE_8B

from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.planning.planner import candidates
from llamaherd.scheduler.measure import agrees
from llamaherd.scheduler.replica import Allocator, Served
from llamaherd.scheduler.tune import Tuning, untried_choice

NODES = nodes_of(*({"name": name, "memory_gib": 8, "memory_gb_per_s": 17} for name in "ab"))
REQUEST = Request("chat", DENSE_8B, 4096, options=Options(forbid=("speculation",)))


def token(chosen, **alternatives):
    listed = [{"id": name, "logprob": logprob} for name, logprob in {chosen: -0.5, **alternatives}.items()]
    return {"id": chosen, "logprob": -0.5, "top_logprobs": listed}


@pytest.mark.parametrize(
    ("chosen", "expected"), [("ab", True), ("cz", True), ("dz", False), ("az", False), ("", False)]
)
def test_output_may_differ_only_where_the_reference_was_undecided(chosen, expected):
    assert agrees([[token("a", c=-0.9, d=-4), token("b")]], [list(map(token, chosen))]) is expected


class ScriptedDeployer:
    """Stands in for heads on which a tensor split is twice as fast, and says what it is told to."""

    def __init__(self, tensor_says):
        self.cluster, self.tensor_says = cluster_of("ab"), tensor_says

    def try_out(self, replicas):
        self.is_tensor = replicas[0].group.split == "tensor"

    def send(self, requests):
        times = {"timings": {"predicted_n": 11}, "first_token": 0, "last_token": 1 if self.is_tensor else 2}
        return [times | {"completion_probabilities": [token(self.tensor_says if self.is_tensor else "a")]}] * len(
            requests
        )


@pytest.mark.parametrize(("tensor_says", "chosen"), [("a", "tensor"), ("z", "none")])
def test_a_faster_tensor_split_is_kept_only_if_its_output_agrees(tensor_says, chosen):
    deployer = ScriptedDeployer(tensor_says)
    tuning = Tuning(deployer, Allocator(deployer.cluster, []), [], Served("chat", 4096, []), REQUEST, deadline=math.inf)
    assert tuning.choose(NODES, candidates(REQUEST, NODES))[0].split == chosen


def test_without_a_trial_the_tensor_split_is_passed_over():
    layouts = candidates(REQUEST, NODES)
    assert (layouts[0][0].split, untried_choice(layouts)[0].split) == ("tensor", "none")
