"""Draw plans, benchmarks and the cluster's state in the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from llamaherd.planning.records import LayoutSummary, Report, ShareRecord
from llamaherd.units import size_text

from .output import out, printable, say

_BAR_WIDTH = 24


def _bar(fraction: float) -> Text:
    filled = min(max(round(fraction * _BAR_WIDTH), 1), _BAR_WIDTH)
    return Text.assemble(("█" * filled, "cyan"), ("░" * (_BAR_WIDTH - filled), "dim"))


def _rows(rows: Sequence[Sequence[str | Text]]) -> None:
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row("", *(printable(cell) if isinstance(cell, str) else cell for cell in row))
    out.print(table)


def _speed(summary: LayoutSummary) -> str:
    if summary["rejected"]:
        return f"rejected: {summary['rejected'].splitlines()[0]}"
    measured = summary["measured_total_tps"]
    return f"{summary['predicted_total_tps']:.1f} predicted" + (f", {measured:.1f} measured" if measured else "")


def draw_plan(plan: Report) -> None:
    say(f"{plan['model']}: context {plan['context']}, {plan['users']} at once", "bold")
    say(plan["reason"])
    for number, group in enumerate(plan["groups"], 1):
        split = "one device" if len(group["devices"]) == 1 else f"{group['split']} split"
        guessing = "" if group["speculation"] == "none" else f", {group['speculation']} speculation"
        say(f"\nGroup {number}: head on {group['head']}, {split}, slots: {group['slots']}{guessing}", "bold")
        _rows([_device_row(device, plan["usable_bytes"]) for device in group["devices"]])
        predicted = group["predicted"]
        say(f"  Predicted: {predicted['decode_tps']:.1f} tokens/s, prompts at {predicted['prefill_tps']:.0f} tokens/s")
    if plan["measured_total_tps"] or plan["users"] > 1:
        say(f"\nTokens/s in total: {_speed(plan)}")
    for title, rows in (
        ("Left out", [[unused["node"], unused["reason"]] for unused in plan["unused"]]),
        ("Runners-up, in tokens/s", [[_speed(other), other["layout"]] for other in plan["runners_up"]]),
    ):
        if rows:
            say(f"\n{title}", "bold")
            _rows(rows)
    for text in plan["notes"]:
        say(f"\n{text}", "yellow")


def _device_row(device: ShareRecord, usable_bytes: dict[str, int]) -> list[str | Text]:
    usable = usable_bytes[f"{device['node']}/{device['pool']}"]
    return [
        f"{device['node']}/{device['device']}",
        _bar(device["bytes"] / usable),
        f"{size_text(device['bytes'])} of {size_text(usable)}",
        share_text(device),
    ]


def share_text(device: ShareRecord) -> str:
    work = f"{device['layers']} layers" if device["layers"] else "experts"
    return work if device["fraction"] == 1 else f"{device['fraction']:.0%} of each layer"


def draw_bench(bench: dict[str, Any]) -> None:
    results = {name: result for name, result in bench.items() if isinstance(result, dict)}
    measured = {name: result for name, result in results.items() if not result["error"]}
    say(f"{bench['model']}: mean of {bench['rounds']} rounds, up to {bench['tokens']} tokens per answer", "bold")
    titles = {"decode_tps": "One request", "total_tps": f"{bench['users']} requests at once, in total"}
    for key in list(titles)[: 2 if bench["users"] > 1 else 1]:
        say(f"\n{titles[key]}", "bold")
        most, plan = max(result[key] for result in measured.values()), measured["plan"][key]
        _rows(
            [
                [
                    name,
                    _bar(it[key] / most),
                    f"{it[key]:.1f} tokens/s",
                    f"plan: {plan / it[key]:.2f}x" * (name != "plan"),
                ]
                for name, it in measured.items()
            ]
        )
    if metered := {name: it for name, it in measured.items() if it["tokens_per_joule"]}:
        say("\nEnergy", "bold")
        most = max(it["tokens_per_joule"] for it in metered.values())
        _rows([[name, _bar(it["tokens_per_joule"] / most), _energy(it)] for name, it in metered.items()])
    say("")
    _rows(
        [[name, result["layout"] + f": {result['error']}" * bool(result["error"])] for name, result in results.items()]
    )
    if not bench["best_single"]:
        say("  No single node holds this model.")


def _energy(result: dict[str, Any]) -> str:
    return (
        f"{result['tokens_per_joule']:.2f} tokens per joule at {result['watts']:.0f} W ({', '.join(result['metered'])})"
    )


def draw_status(status: dict[str, Any]) -> None:
    say("Healthy" if status["healthy"] else "Not healthy", "bold green" if status["healthy"] else "bold red")
    for problem in status["problems"]:
        say(f"  {problem}", "red")
    for text in (*status["findings"], *status["absent"]):
        say(f"  {text}", "yellow")
    if status["endpoint"]:
        say(f"Endpoint: {status['endpoint']}\nAPI key:  in {status['api_key_file']}")
    for model in status["models"]:
        say(f"\n{model['name']}: {model['decode_tps']:.1f} tokens/s measured, {model['layout']}", "bold")
        _rows(
            [
                [it["host"], it["role"] + " pod" * it["in_pod"], it["state"], size_text(it["resident_bytes"])]
                for it in status["services"]
                if it["model"] == model["name"]
            ]
        )
    for error in status["unreachable"].values():
        say(f"\nUnreachable: {error}", "yellow")
