from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from llamaherd.cli.options import Context, Json, Target, Users

if TYPE_CHECKING:
    from llamaherd.planning.records import Preview


def plan(
    target: Target,
    model: Annotated[str, Argument(help="A known model's name, OWNER/REPO[:QUANT], a URL, or a GGUF file.")],
    hardware: Annotated[
        list[Path] | None,
        Option(exists=True, dir_okay=False, help="Plan for the machines in this file, not a live cluster."),
    ] = None,
    save_hardware: Annotated[Path | None, Option(dir_okay=False, help="Write the live cluster's file.")] = None,
    context: Context = None,
    users: Users = None,
    as_json: Json = False,
) -> None:
    """Show what would run where, how fast, and why. Reads only the model's header, and changes nothing."""
    from llamaherd.cli.charts import draw_plan
    from llamaherd.cli.model_tables import draw_quantizations
    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import note, print_json
    from llamaherd.errors import Refusal
    from llamaherd.user_files import back_up

    entry = entry_for(model, context=context, users=users)
    if hardware and hardware[1:]:
        raise Refusal("--hardware takes one file. To compare two, run `plan` with each.")
    if hardware and save_hardware:
        raise Refusal("--save-hardware describes a live cluster, so it cannot go with --hardware.")
    if save_hardware and not save_hardware.parent.is_dir():
        raise Refusal(f"There is no folder {save_hardware.parent} to save the hardware file in.")
    if hardware:
        result = _plan_for_file(entry, hardware[0])
    else:
        outcome = target.runner.run("plan", plan_entry=entry)
        if save_hardware:
            if save_hardware.is_file() and save_hardware.stat().st_size:
                note(f"What {save_hardware} held is kept in {back_up(save_hardware)}")
            save_hardware.write_text(outcome.value("hardware"))
        result = outcome.value("plan")
    if as_json:
        print_json(result)
    elif result["fits"]:
        draw_plan(result)
    if result["quantizations"] and not as_json:
        draw_quantizations(result["quantizations"])
    if not result["fits"]:
        raise Refusal(result["reason"])


def _plan_for_file(entry: dict[str, Any], hardware: Path) -> "Preview":
    from llamaherd.models import catalog
    from llamaherd.planning import hardware_file
    from llamaherd.scheduler.preview import preview
    from llamaherd.scheduler.spec import request_for

    with hardware.open("rb") as file:
        nodes = hardware_file.parse(file.read(hardware_file.MAX_BYTES + 1), str(hardware))
    (wanted,) = catalog.wanted_models([entry])
    return preview(request_for(wanted, catalog.describe(wanted.source)), nodes, wanted.source)
