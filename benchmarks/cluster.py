"""`up`, then `bench`, on lab clusters: the figures of docs/performance.md. Needs root and an idle machine.

    python benchmarks/cluster.py PROFILE[@RTT_MS]:QUANT:USERS[+] ...      for example twins:Q8_0:1 twins@3:Q4_0:8+

A trailing + also measures the planner's other candidates, and the plan without the gateway.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from llamaherd.lab import WARM, Lab, Link, profile

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
RELAY_MS = 0.15  # what the lab's delay line adds by itself


def llamaherd(lab: Lab, *arguments: str) -> Any:
    command = [sys.executable, "-m", "llamaherd", *arguments, "--yes", "--json", "-i", str(lab.folder)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measure(lab: Lab, case: str, rounds: int) -> dict[str, Any]:
    __, quant, users = case.rstrip("+").split(":")
    start = time.monotonic()
    llamaherd(lab, "up", f"{MODEL}:{quant}", "--users", users)
    up_seconds = time.monotonic() - start
    bench = llamaherd(lab, "bench", "--rounds", str(rounds), *["--candidates"] * case.endswith("+"))
    return {"case": case, "up_seconds": up_seconds, **bench}


def show(result: dict[str, Any]) -> None:
    print(f"\n{result['case']}: up took {result['up_seconds']:.0f} s")
    plan = result["plan"]
    for name, it in result.items():
        if isinstance(it, dict) and it["error"]:
            print(f"  {name:21} failed: {it['error']}")
        elif isinstance(it, dict):
            kinds = " ".join(f"{kind} {speed:.1f}" for kind, speed in it["decode_tps_by_kind"].items())
            print(
                f"  {name:21} total {it['total_tps']:5.1f} (plan {plan['total_tps'] / it['total_tps']:.2f}x)  "
                f"one request {it['decode_tps']:5.1f} ({kinds}; predicted {it['predicted_decode_tps'] or 0:.1f})  "
                f"{it['layout']}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--results", type=Path, help="a file to which each case is appended as a line of JSON")
    arguments = parser.parse_args()
    for kind, cases in groupby(arguments.cases, key=lambda case: case.partition(":")[0]):
        name, __, rtt_ms = kind.partition("@")
        link = Link(rtt_ms=float(rtt_ms) - RELAY_MS if rtt_ms else 0)
        with tempfile.TemporaryDirectory() as folder:
            lab = Lab(folder)
            lab.up(replace(profile(name, WARM), link=link))
            try:
                for case in cases:
                    show(result := measure(lab, case, arguments.rounds))
                    if arguments.results:
                        with arguments.results.open("a") as file:
                            print(json.dumps(result), file=file)
            finally:
                lab.down()


if __name__ == "__main__":
    main()
