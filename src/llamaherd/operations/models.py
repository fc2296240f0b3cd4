"""Bring models into the controller's store, and delete them."""

from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.batch.task import job_entry
from llamaherd.cluster.play import Play, Result
from llamaherd.errors import HerdError, Refusal
from llamaherd.models import catalog
from llamaherd.models.conversion import WRITTEN_DIRECTLY, Converter, Machine
from llamaherd.models.fetcher import Fetcher
from llamaherd.models.gguf_types import ARCHITECTURES
from llamaherd.models.naming import short_name, stored_name
from llamaherd.models.origin import PAIR, shown
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.remote.transfer import File
from llamaherd.scheduler import reconciler
from llamaherd.scheduler.spec import wanted_as_typed

from .builds import source_of


def wanted_models(play: Play) -> list[catalog.WantedModel]:
    """The listed ones, or only a job's."""
    entries = play.setting("llamaherd_models")
    if play.setting("inference_mode") == "mpi":
        entries = [job_entry(entries, play.setting("inference_batch_model"), play.setting("inference_batch_context"))]
    return catalog.wanted_models(entries)


def store_models(play: Play, step: str, pull: list[dict[str, Any]] | None = None) -> Result:
    fetcher, stored = _fetcher(play), catalog.stored_models(play.store) if pull else {}
    pulled = [wanted_as_typed(play.setting("llamaherd_models"), entry, stored) for entry in pull or []]
    sources = [source for model in pulled or wanted_models(play) for source in model.sources]
    missing = fetcher.missing(sources, refresh=bool(pull), distrust=bool(pull) and step == "start")
    if not play.check_mode and step == "start":
        fetcher.start(missing)
    elif not play.check_mode:
        play.hold_lock()  # again, as it does not outlast a laptop's sleep during the builds
        fetcher.finish(missing, catalog.served_folders(reconciler.applied_plan(play.state).get("services", {})))
    fetched, to_make = {it.source for it in missing}, {it.origin.convert_to for it in missing} - {""}
    return {
        "changed": bool(missing),
        "notices": fetcher.notices + fetcher.converter.notices,
        "pulled": [
            {"name": short_name(it.partition(PAIR)[0]), "source": shown(it), "fetched": it in fetched}
            for it in dict.fromkeys(sources)
        ],
        "converts": bool(to_make),
        "lacks_quantizer": bool(to_make - set(WRITTEN_DIRECTLY)) and not fetcher.converter.quantizers(),
    }


def forget_models(play: Play, source_keys: list[str]) -> Result:
    play.hold_lock()
    stored = catalog.stored_models(play.store)
    doomed = {key: stored[key] for key in source_keys if key in stored}
    freed = catalog.freed_by(stored, doomed)
    _refuse_in_use(play, doomed, freed)
    if play.check_mode or not doomed:
        return {"changed": bool(doomed)}

    catalog.forget(play.store, doomed)
    notices = [
        f"{wanted.name!r} is still in llamaherd_models, so `up` would fetch it again. `stop` takes it off the list."
        for wanted in catalog.wanted_models(play.setting("llamaherd_models"))
        if doomed.keys() & map(catalog.source_key, wanted.sources)
    ]

    def drop_copies(remote: Remote) -> None:
        try:
            catalog.delete_files(remote, f"{remote.data_dir}/copies", freed)
        except HerdError as error:
            notices.append(f"{error}\nIf {remote.name} has a copy, it goes when that host next serves.")

    in_parallel(drop_copies, list(map(play.remote, play.hosts)))
    return {"changed": True, "notices": notices}


def _fetcher(play: Play) -> Fetcher:
    def machine(name: str) -> Machine:
        host = play.cluster["hosts"][name]
        if not host["probed"]:  # a controller outside --limit: it can download, and is not asked to convert
            return Machine(play.remote(name), "python3", memory=0, threads=1)
        return Machine(play.remote(name), host["python"], host["memory"]["available"], host["cpu"]["threads"])

    def engine_source() -> File:
        stored = source_of(play).stored(play.store)
        return play.store.file(stored.name, stored.size, stored.sha256)

    controller = machine(play.controller)
    nodes = sorted((machine(name) for name in play.hosts if name != play.controller), key=lambda it: -it.memory)
    return Fetcher(
        store=play.store,
        python=controller.python,
        converter=Converter([controller, *nodes], engine_source, play.setting("model_pip_options")),
        folder=play.folder,
        progress=lambda text: play.progress(play.controller, text),
        architectures=None if source_of(play).location else ARCHITECTURES,
        check_mode=play.check_mode,
    )


def _refuse_in_use(play: Play, doomed: dict[str, catalog.StoredModel], freed: set[str]) -> None:
    controller, applied = play.remote(play.controller), reconciler.applied_plan(play.state)
    refuse_during_job(controller)
    if not applied.get("models") or not (applied["serving"] or runs_services(controller)):
        return
    read = catalog.served_folders(applied["services"])
    for key, stored in doomed.items():
        names = [name for name, entry in applied["models"].items() if entry["source_key"] == key]
        names += [read[folder] for folder in stored.folders & freed & read.keys()]  # as a draft model
        if names:
            raise Refusal(f"{stored_name(stored)} is in use by {names[0]!r}. Stop that first, with `llamaherd stop`.")


def runs_services(host: Remote) -> bool:
    """One machine alone serves only while `up` or `run` does, which its plan cannot say."""
    return any(it["pid"] for it in host.node("status")["services"].values())
