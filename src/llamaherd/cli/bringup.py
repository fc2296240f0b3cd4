"""What `up` and `run` share: change the list of models if asked, then run site.yml."""

from typing import Any

from llamaherd.cluster.folder import Folder
from llamaherd.errors import AddOnsFailed
from llamaherd.models.catalog import stored_models
from llamaherd.models.naming import short_name, source_named
from llamaherd.remote.connections import Connections, api_key_file
from llamaherd.remote.host import Unreachable
from llamaherd.scheduler.spec import listed_entry
from llamaherd.settings import defaults

from .models_file import ModelsFile, entry_for
from .output import agreed
from .runner import Runner


def bring_up(runner: Runner, *arguments: str, interrupt: bool = False, retune: bool = False) -> AddOnsFailed | None:
    """A failure that leaves the models served is returned, for the caller to report last."""
    try:
        _run_site(runner, arguments, interrupt, retune)
    except AddOnsFailed as failure:
        return failure
    return None


def _run_site(runner: Runner, arguments: tuple[str, ...], interrupt: bool, retune: bool) -> None:
    consent: dict[str, Any] = {"inference_retune": True} if retune else {}
    outcome = runner.run("site", *arguments, **consent, **({"inference_interrupt": True} if interrupt else {}))
    waiting = outcome.value("wants_interruption")
    if waiting and agreed(f"Pause {', '.join(waiting)} for a few minutes to measure now?"):
        runner.run("site", "--tags", "inference,gateway", **consent, inference_interrupt=True)


def edited_models(
    runner: Runner, model: str | None, name: str | None = None, add: bool = False, **settings: int | None
) -> tuple[ModelsFile, str | None]:
    """The list with the command line's changes, and the name of the model that it asked for."""
    has_served = api_key_file(runner.folder.cache).exists()
    starter = [dict(entry) for entry in defaults()["llamaherd_models"]]
    models = ModelsFile(runner.folder, unlisted=starter if has_served or not model else [])
    if model:
        entry = entry_for(model, **settings)
        if not listed_entry(models.readable, entry["source"]):
            entry = _from_store(runner.folder, entry)
        return models, models.serve(entry, name, add)
    for entry in models.entries:
        entry.update({key: value for key, value in settings.items() if value is not None})
    return models, None


def _from_store(folder: Folder, entry: dict[str, Any]) -> dict[str, Any]:
    """A model may be called by the name or id that `list` shows. Nearly every source has a slash, and neither does."""
    connections = None if "/" in entry["source"] else Connections.load(folder.cache)
    try:
        source = source_named(stored_models(connections.store) if connections else {}, entry["source"])
    except Unreachable:  # the cached address may be an old one; preflight says more
        return entry
    return {**entry, "name": short_name(source), "source": source}
