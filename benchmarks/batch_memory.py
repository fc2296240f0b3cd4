"""Rank 0's peak memory over a whole batch, for few and many prompts and for short and long ones.

A stand-in for the other ranks answers at once, so that a million prompts take a minute. It needs 2 GB in TMPDIR.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llamaherd.node.job.coordinator import coordinate
from llamaherd.node.job.job import Batch

CASES = ((10_000, 20), (1_000_000, 20), (1_000_000, 1000))  # prompts, and the characters of each
MOST_GROWTH_MIB = 8


class InstantRank:
    rank = 0

    def __init__(self) -> None:
        self._replies: list[dict[str, Any]] = [{"kind": "ready", "head": 0}]

    def send(self, rank: int, **message: Any) -> None:
        if message["kind"] == "prompt":
            self._replies.append({**message, "kind": "answer", "status": 200, "body": {"usage": {"total_tokens": 1}}})

    def arrived(self) -> Iterator[tuple[int, dict[str, Any]]]:
        replies, self._replies = self._replies, []
        return ((1, reply) for reply in replies)


def measure(prompts: int, characters: int) -> tuple[float, float]:
    """Peak MiB, and prompts per second."""
    with tempfile.TemporaryDirectory() as folder:
        batch = Batch(Path(folder))
        batch.work.mkdir()
        with batch.requests.open("w") as file:
            for number in range(prompts):
                print(json.dumps({"custom_id": str(number), "body": {"prompt": "x" * characters}}), file=file)
        head = {"name": "stand-in", "rank": 1, "slots": 256, "predicted_tps": 1}
        job: Any = {"batch": "b", "prompts": prompts, "window": "", "ranks": [{"host": "a"}] * 2, "heads": [head]}
        coordinate(job, batch, InstantRank())
        with batch.answers.open() as answers:
            assert sum(1 for __ in answers) == prompts
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, prompts / batch.progress()["seconds"]


def main() -> int:
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        results = pool.starmap(measure, CASES, chunksize=1)
    for (prompts, characters), (mib, rate) in zip(CASES, results, strict=True):
        print(f"{prompts} prompts of {characters} characters: {mib:.1f} MiB, {rate:.0f} prompts/s")
    return int(results[-1][0] - results[0][0] > MOST_GROWTH_MIB)


if __name__ == "__main__":
    sys.exit(main())
