from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from llamaherd.cli.options import Context, Json, Target


def batch(
    target: Target,
    prompts: Annotated[Path, Argument(metavar="IN", help="A .jsonl, .csv or .tsv file, or a prompt per line.")],
    answers: Annotated[Path, Argument(metavar="OUT", help="Gets OpenAI batch JSONL, in the order of the prompts.")],
    model: Annotated[str | None, Option("--model", "-m", help="A model's name or source. Default: the first.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The longest answer to a prompt that sets no limit.")] = None,
    context: Context = None,
    window: Annotated[
        str | None, Option(metavar="23:00-06:00", help="Work only within these hours of the controller's clock.")
    ] = None,
    limit: Annotated[str | None, Option(metavar="HOSTS", help="Use only these hosts, the controller included.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Allow the job to pause a model that is being served.")] = False,
    as_json: Json = False,
) -> None:
    """Answer a file of prompts on all nodes, as an MPI job. The same command resumes one that was cut short."""
    from llamaherd.batch.prompts import preview
    from llamaherd.cli.jobs import draw_shares, follow, start
    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import note, print_json

    folder = target.folder
    note("\n".join(preview(prompts.expanduser())))
    settings = {
        "inference_batch_input": str(prompts.absolute()),
        "inference_batch_output": str(answers.absolute()),
        "inference_batch_model": model and entry_for(model)["source"],
        "inference_batch_max_tokens": max_tokens,
        "inference_batch_context": context,
        "inference_batch_window": window,
        "inference_interrupt": yes or None,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    task, is_done = start(target.runner, ["--limit", limit] if limit else [], given)
    result = (
        {"state": "done_before", "prompts": task.prompts, "output": task.output} if is_done else follow(folder, task)
    )
    (print_json if as_json else draw_shares)(result)
