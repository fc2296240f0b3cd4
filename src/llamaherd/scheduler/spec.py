"""From an entry of llamaherd_models to what the planner is asked and what a head is given."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from llamaherd.digest import digest
from llamaherd.errors import Refusal
from llamaherd.models import projector
from llamaherd.models.catalog import StoredModel, WantedModel, source_key, wanted_models
from llamaherd.models.model import Model
from llamaherd.models.naming import source_named
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request, context_for

from .commands import check_extra_args
from .replica import Served


@dataclass(frozen=True)
class ModelSpec:
    """One entry of llamaherd_models, with its files."""

    request: Request
    served: Served
    source_key: str  # stands for the source, which may hold a secret, where others can read

    @classmethod
    def of(cls, wanted: WantedModel, stored: Mapping[str, StoredModel], has_gateway: bool) -> "ModelSpec":
        model, *draft = (stored[source_key(source)] for source in wanted.sources)
        request = request_for(wanted, model.model, draft[0].model if draft else None, has_gateway=has_gateway)
        draft_files = draft[0].files if draft else []
        cache_mib = request.options.prompt_cache_mib
        kind = request.model.kind
        files = [file for file in model.files if kind == "vision" or not file.name.endswith(projector.FILE)]
        served = Served(wanted.name, request.context, files, draft_files, wanted.extra_args, cache_mib, kind=kind)
        return cls(request, served, source_key(wanted.source))

    @property
    def fingerprint(self) -> str:
        served = {**asdict(self.served), "name": ""}
        del served["kind"]  # it follows from the files
        return digest([served, self.request.users, asdict(self.request.options)])


def request_for(wanted: WantedModel, model: Model, draft: Model | None = None, *, has_gateway: bool = True) -> Request:
    check_extra_args(wanted.name, wanted.extra_args)
    options = Options.parse(wanted.options, f"The model {wanted.name!r}")
    if not has_gateway:
        options = replace(options, forbid=(*options.forbid, "replicas"))
    context = context_for(wanted.name, model, wanted.context)
    if "vision" in options.forbid:
        model = projector.without_projector(model)
    if (
        model.kind == "embedding"
        and model.pooling not in ("mean", "cls", "last")
        and "--pooling" not in wanted.extra_args
    ):
        raise Refusal(
            f"{wanted.name!r} neither chats nor says how to make one embedding of a text, so it may be a reranker or a "
            "bare encoder. If it is an embedding model, give its pooling, as in extra_args: ['--pooling', 'mean']."
        )
    return Request(wanted.name, model, context, wanted.users, options, draft)


def listed_entry(entries: Sequence[Any], model: str) -> Any:
    """The entry that has `model` as its name or its source, if any."""
    return next((it for it in entries if isinstance(it, Mapping) and model in (it.get("name"), it.get("source"))), None)


def merged_entry(entries: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` comes from a command line, where a model may be called by its name."""
    listed = listed_entry(entries, given["source"]) or {}
    return {**listed, **given, **{key: listed[key] for key in ("name", "source") if key in listed}}


def wanted_as_typed(entries: Sequence[Any], given: Mapping[str, Any], stored: Mapping[str, StoredModel]) -> WantedModel:
    """As `merged_entry`, and a stored model may be called by its name too."""
    if not listed_entry(entries, given["source"]):
        given = {**given, "source": source_named(stored, given["source"])}
    return wanted_models([merged_entry(entries, given)])[0]
