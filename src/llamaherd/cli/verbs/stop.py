from typing import Annotated

from typer import Argument

from llamaherd.cli.options import Target


def stop(target: Target, model: Annotated[str, Argument(help="A name from `ps` or `list`, or a source.")]) -> None:
    """Stop serving one model. It leaves llamaherd_models, and stays in the store."""
    from llamaherd.choices import nearest
    from llamaherd.cli.bringup import bring_up, edited_models
    from llamaherd.cli.library import Library
    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import say
    from llamaherd.cli.view import View
    from llamaherd.errors import Refusal

    runner = target.runner
    view, (models, __) = View(runner.folder, runner), edited_models(runner, None)
    served = Library(view).served_names(model)
    listed = [name for name in map(models.drop, served or [entry_for(model)["source"]]) if name]
    if not served and not listed:
        raise Refusal(f"No model {model!r} is served or listed.{nearest(model, view.models)} See `llamaherd ps`.")
    with models.saved():
        # After `down`, applying the list would start the other models.
        is_applied = served and (view.plan["serving"] or view.folder.is_local)
        incomplete = bring_up(runner, "--tags", "inference,gateway") if is_applied else None
    say(f"stopped {', '.join(served or listed)}")
    if incomplete:
        raise incomplete
