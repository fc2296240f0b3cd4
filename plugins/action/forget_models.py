"""Delete models from the store, and every host's copies of them, unless one is in use."""

from typing import Any

from llamaherd.batch.follow import refuse_during_job
from llamaherd.errors import HerdError, Refusal
from llamaherd.models import catalog
from llamaherd.models.naming import stored_name
from llamaherd.remote.host import Remote, in_parallel
from llamaherd.scheduler import reconciler

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    def execute(self, **arguments: Any) -> dict[str, Any]:
        self.hold_lock()
        stored = catalog.stored_models(self.store)
        doomed = {key: stored[key] for key in arguments["source_keys"] if key in stored}
        freed = catalog.freed_by(stored, doomed)
        self._refuse_in_use(doomed, freed)
        if self.check_mode or not doomed:
            return {"changed": bool(doomed)}
        catalog.forget(self.store, doomed)
        notices = [
            f"{wanted.name!r} is still in llamaherd_models, so `up` would fetch it again. `stop` takes it off the list."
            for wanted in catalog.wanted_models(self.setting(self.controller, "llamaherd_models"))
            if doomed.keys() & map(catalog.source_key, wanted.sources)
        ]

        def drop_copies(remote: Remote) -> None:
            try:
                catalog.delete_files(remote, f"{remote.data_dir}/copies", freed)
            except HerdError as error:
                notices.append(f"{error}\nIf {remote.name} has a copy, it goes when that host next serves.")

        in_parallel(drop_copies, [self.remote(name) for name in self.hosts_in_play])
        return {"changed": True, "notices": notices}

    def _refuse_in_use(self, doomed: dict[str, catalog.StoredModel], freed: set[str]) -> None:
        controller, applied = self.remote(self.controller), reconciler.applied_plan(self.state)
        refuse_during_job(controller)
        if not applied.get("models"):
            return
        # One machine alone serves only while `up` or `run` does.
        if not applied["serving"] and not any(it["pid"] for it in controller.node("status")["services"].values()):
            return
        read = catalog.served_folders(applied)
        for key, stored in doomed.items():
            names = [name for name, entry in applied["models"].items() if entry["source_key"] == key]
            names += [read[folder] for folder in stored.folders & freed & read.keys()]  # as a draft model
            if names:
                raise Refusal(
                    f"{stored_name(stored)} is in use by {names[0]!r}. Stop that first, with `llamaherd stop`."
                )
