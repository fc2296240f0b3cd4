"""Bring the wanted models into the controller's store: `step: start` checks them, `step: finish` waits for them.

With `pull`, a list of entries from a command line, those are fetched instead, and stored ones are brought up to date.
"""

from pathlib import Path
from typing import Any

from llamaherd.models import catalog
from llamaherd.models.conversion import WRITTEN_DIRECTLY, Converter, Machine
from llamaherd.models.fetcher import Fetcher
from llamaherd.models.gguf_types import ARCHITECTURES
from llamaherd.models.naming import short_name
from llamaherd.models.origin import PAIR, shown
from llamaherd.remote.transfer import File
from llamaherd.scheduler import reconciler
from llamaherd.scheduler.spec import wanted_as_typed

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, step: str = "start", pull: list[dict[str, Any]] | None = None, **_: Any) -> dict[str, Any]:
        listed = self.setting(self.controller, "llamaherd_models")
        wanted, fetcher = catalog.wanted_models(listed), self._fetcher()
        if pull:
            stored = catalog.stored_models(self.store)
            wanted = [wanted_as_typed(listed, entry, stored) for entry in pull]
        sources = [source for model in wanted for source in model.sources]
        missing = fetcher.missing(sources, refresh=bool(pull), distrust=bool(pull) and step == "start")
        if not self.check_mode and step == "start":
            fetcher.start(missing)
        elif not self.check_mode:
            self.hold_lock()  # again, as it does not outlast a laptop's sleep during the builds
            fetcher.finish(missing, catalog.served_folders(reconciler.applied_plan(self.state)))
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

    def _fetcher(self) -> Fetcher:
        controller = self._machine(self.controller)
        nodes = [self._machine(name) for name in self.hosts_in_play if name != self.controller]
        nodes.sort(key=lambda machine: -machine.memory)
        pip_options = self.setting(self.controller, "model_pip_options")
        return Fetcher(
            store=self.store,
            python=controller.python,
            converter=Converter([controller, *nodes], self._engine_source, pip_options),
            folder=Path(self.variables(self.controller).get("inventory_dir") or ""),
            progress=lambda text: self.progress(self.controller, text),
            architectures=None if self.source.location else ARCHITECTURES,
            check_mode=self.check_mode,
        )

    def _machine(self, name: str) -> Machine:
        host = self.cluster["hosts"][name]
        if not host["probed"]:  # a controller outside --limit: it can download, and is not asked to convert
            return Machine(self.remote(name), "python3", memory=0, threads=1)
        return Machine(self.remote(name), host["python"], host["memory"]["available"], host["cpu"]["threads"])

    def _engine_source(self) -> File:
        stored = self.source.stored(self.store)
        return self.store.file(stored.name, stored.size, stored.sha256)
