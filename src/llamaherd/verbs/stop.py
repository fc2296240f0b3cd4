from typing import Annotated

from typer import Argument

from ..options import AskBecomePass, AskVaultPass, Inventory


def stop(
    model: Annotated[str, Argument(help="A name from `ps` or `list`, or a source.")],
    inventory: Inventory = None,
    ask_become_pass: AskBecomePass = False,
    ask_vault_pass: AskVaultPass = False,
) -> None:
    """Stop serving one model. It leaves llamaherd_models, and stays in the store."""
    from ansible_collections.llamaherd.cluster.plugins.module_utils.errors import Refusal
    from ansible_collections.llamaherd.cluster.plugins.plugin_utils.planning.options import nearest

    from ..bringup import bring_up, edited_models
    from ..folder import Folder
    from ..library import Library
    from ..models_file import entry_for
    from ..output import say
    from ..runner import Runner
    from ..view import View

    runner = Runner(Folder.find(inventory), ask_become_pass, ask_vault_pass)
    view, (models, _) = View(runner.folder, runner), edited_models(runner, None)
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
