"""Print models as plain columns, which `grep` and `awk` can read and no terminal's width cuts short."""

from collections.abc import Sequence
from datetime import UTC, datetime
from textwrap import shorten
from typing import Any

from llamaherd.planning.records import Offer
from llamaherd.units import size_text

from .output import say

_AGES = (
    ("year", 365 * 86400),
    ("month", 30 * 86400),
    ("week", 7 * 86400),
    ("day", 86400),
    ("hour", 3600),
    ("minute", 60),
)
_MOST_HOSTS = 4


def _columns(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("\n".join(indent + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def _age(moment: str) -> str:
    seconds = int((datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds())
    counts = ((unit, seconds // length) for unit, length in _AGES)
    return next((f"{count} {unit}{'s' * (count > 1)} ago" for unit, count in counts if count > 0), "just now")


def draw_list(models: list[dict[str, Any]]) -> None:
    rows = [
        [it["name"], it["id"], size_text(it["bytes"]), _age(it["modified"]), it["kind"], ", ".join(it["served_as"])]
        for it in models
    ]
    _columns([["NAME", "ID", "SIZE", "MODIFIED", "KIND", "SERVED AS"], *rows])


def draw_details(model: dict[str, Any]) -> None:
    billions = model["parameters"] / 1e9
    facts = {
        "source": model["source"],
        "served as": ", ".join(model["served_as"]),
        "kind": model["kind"],
        "architecture": model["architecture"],
        "parameters": f"{billions:.1f}B" if billions >= 1 else f"{1000 * billions:.1f}M",
        "quantization": model["quantization"],
        "size": size_text(model["bytes"]),
        **{key.replace("_", " "): model[key] for key in ("context_length", "embedding_length", "layers", "experts")},
        "pooling": model["pooling"],
        "stop tokens": " ".join(model["stop_tokens"]),
        "licence": " ".join(filter(None, [model["licence"], model["licence_link"]])) or "not stated in the file",
    }
    say(model["name"], "bold")
    _columns([[label, str(value)] for label, value in facts.items() if value], indent="  ")


def draw_running(models: list[dict[str, Any]]) -> None:
    _columns([["NAME", "ID", "SIZE", "PROCESSOR", "CONTEXT", "HOSTS", "STATE"], *map(_running_row, models)])


def _running_row(model: dict[str, Any]) -> list[str]:
    gpu, hosts, states = round(100 * model["gpu_fraction"]), model["hosts"], model["states"]
    return [
        model["name"],
        model["id"],
        size_text(model["bytes"]),
        {0: "100% CPU", 100: "100% GPU"}.get(gpu, f"{100 - gpu}%/{gpu}% CPU/GPU"),
        str(model["context"]),
        ",".join(hosts) if len(hosts) <= _MOST_HOSTS else f"{len(hosts)} hosts",
        ", ".join(f"{count} {state}" if len(states) > 1 else state for state, count in states.items()),
    ]


def draw_quantizations(offered: list[Offer]) -> None:
    say("\nQuantizations of this repository, estimated", "bold")
    _columns([[it["source"], size_text(it["bytes"]), *_verdict(it)] for it in offered], indent="  ")


def _verdict(offer: Offer) -> list[str]:
    return (
        [f"{offer['tokens_per_s']:.1f} tokens/s", shorten(offer["layout"], 60, placeholder=" ...")]
        if offer["layout"]
        else ["does not fit", ""]
    )
