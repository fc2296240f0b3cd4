from typing import Annotated

from typer import Option

from llamaherd.cli.options import Json, Target, Yes


def bench(
    target: Target,
    model: Annotated[str | None, Option("--model", "-m", help="A served model's name. Default: the first.")] = None,
    users: Annotated[int | None, Option(min=1, max=256, help="Requests at once. Default: as planned.")] = None,
    rounds: Annotated[int, Option(min=1, help="How often each arrangement takes its turn.")] = 3,
    candidates: Annotated[bool, Option("--candidates", help="Also measure the planner's other candidates.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Measure this plan beside the best single node and the stock recipe. Pauses the service meanwhile."""
    import sys

    from llamaherd.cli.charts import draw_bench
    from llamaherd.cli.output import agreed, print_json
    from llamaherd.errors import Refusal

    consent = target.folder.is_local or yes or agreed("The benchmark pauses the service for a few minutes. Go on?")
    if not consent and sys.stdin.isatty():
        raise Refusal("Nothing was measured.")
    outcome = target.runner.run(
        "bench",
        bench_model=model,
        bench_users=users,
        bench_rounds=rounds,
        bench_candidates=candidates,
        **({"inference_interrupt": True} if consent else {}),
    )
    (print_json if as_json else draw_bench)(outcome.value("bench"))
