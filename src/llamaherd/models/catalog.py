"""The models that the user wants, and the models that the store holds."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from llamaherd.choices import check_choice
from llamaherd.errors import Refusal
from llamaherd.node.service import LONG_HASH, Service
from llamaherd.remote import ownership
from llamaherd.remote.host import Remote
from llamaherd.remote.store import FORMAT, Store, StoredFile
from llamaherd.remote.transfer import File

from .gguf import Header, read_header
from .model import Model
from .origin import PAIR
from .source import inspect, resolve

MAX_CONTEXT = 2**24
MAX_USERS = 4096
_MAX_NAME_LENGTH = 200
_KEYS = ("name", "source", "projector", "context", "users", "extra_args", "draft", "plan")
# Prints the name and size of every model file, then each record under a heading.
_SIZES_AND_RECORDS = rf"""
[ -d "$1/models" ] || exit 0
cd "$1/models"
find -L . -name '*.gguf' -printf 'models/%P %s\n'
find . -maxdepth 1 -name '{LONG_HASH}.json' -exec tail -v -c +1 {{}} +
"""
# Control characters, line breaks, changes of writing direction, and bytes that are no UTF-8.
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADING = re.compile(r"^==> \./(.{16})\.json <==$", re.MULTILINE)


@dataclass(frozen=True)
class WantedModel:
    name: str
    source: str  # with the entry's projector, if it names one
    context: int | None = None
    users: int = 1
    extra_args: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)  # the entry's `plan`, which the planner checks
    draft: str | None = None

    @property
    def sources(self) -> list[str]:
        return [self.source, self.draft] if self.draft else [self.source]


@dataclass(frozen=True)
class StoredModel:
    source: str
    files: list[StoredFile]
    model: Model
    fingerprint: str = ""  # of the source's files when they were stored
    previous: str | None = None  # the folder of the files that these replaced

    @property
    def folder(self) -> str:
        return self.files[0].name.rpartition("/")[0]

    @property
    def folders(self) -> set[str]:
        return {self.folder, self.previous or self.folder}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "StoredModel":
        files = [StoredFile(**file) for file in record["files"]]
        return cls(record["source"], files, Model.from_dict(record["model"]), record["fingerprint"], record["previous"])


def wanted_models(value: Any) -> list[WantedModel]:
    """Check the value of llamaherd_models."""
    if not isinstance(value, list):
        raise Refusal(f"llamaherd_models is {value!r}. Make it a list of entries, each with a name and a source.")
    models = [_wanted_model(entry, f"llamaherd_models, entry {index}") for index, entry in enumerate(value, 1)]
    names = [model.name for model in models]
    for name in names:
        if names.count(name) > 1:
            raise Refusal(f"llamaherd_models has two entries named {name!r}. Rename one.")
    return models


def _wanted_model(entry: Any, where: str) -> WantedModel:
    if not isinstance(entry, dict):
        raise Refusal(f"{where} is {entry!r}. Write it as {{name: chat, source: OWNER/REPO}}.")
    for key in entry:
        check_choice(key, _KEYS, f"{where} has the unknown key")
    given = {key: value for key, value in entry.items() if value is not None}
    for key in ("name", "source"):
        if key not in given:
            raise Refusal(f"{where} has no {key}. Add one.")
    name, arguments, options = given["name"], given.get("extra_args", []), given.get("plan", {})
    if len(_text(name, f"{where}: name")) > _MAX_NAME_LENGTH:
        raise Refusal(f"{where}: name has {len(name)} characters. Shorten it to {_MAX_NAME_LENGTH}.")
    if not isinstance(arguments, list) or any(
        isinstance(item, bool) or not isinstance(item, str | int | float) for item in arguments
    ):
        raise Refusal(f"{where}: extra_args is {arguments!r}. Make it a list of quoted words: ['--temp', '0.2'].")
    if not isinstance(options, dict):
        raise Refusal(f"{where}: plan is {options!r}. Make it a mapping.")
    return WantedModel(
        name=name,
        source=PAIR.join(_text(given[key], f"{where}: {key}") for key in ("source", "projector") if key in given),
        context=_count(given["context"], MAX_CONTEXT, f"{where}: context") if "context" in given else None,
        users=_count(given.get("users", 1), MAX_USERS, f"{where}: users"),
        extra_args=tuple(map(str, arguments)),
        options=options,
        draft=_text(given["draft"], f"{where}: draft") if "draft" in given else None,
    )


def _text(value: Any, where: str) -> str:
    if not isinstance(value, str) or not value.strip() or _NOT_TEXT.search(value):
        raise Refusal(f"{where} is {value!r}. Make it one line of printable text, in quotes.")
    return value


def _count(value: Any, limit: int, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value)) or not 1 <= int(value) <= limit:
        raise Refusal(f"{where} is {value!r}. Make it a whole number from 1 to {limit}.")
    return int(value)


def source_key(source: str) -> str:
    """The name of a source's record."""
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def lookup(store: Store, source: str) -> StoredModel | None:
    return stored_models(store).get(source_key(source))


def stored_models(store: Store) -> dict[str, StoredModel]:
    """Every model whose files are all in place, by source key, in one remote call."""
    listing, *records = _HEADING.split(store.host.shell(_SIZES_AND_RECORDS, store.folder))
    sizes = set(listing.splitlines())
    models = {key: _parse(store, key, text) for key, text in zip(records[::2], records[1::2], strict=True)}
    return {key: it for key, it in models.items() if all(f"{file.name} {file.size}" in sizes for file in it.files)}


def _parse(store: Store, key: str, text: str) -> StoredModel:
    where = f"{store.host.name}: {store.path(_record_name(key))}"
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise Refusal(f"{where} was written by a newer llamaherd. Upgrade this one.")
        return StoredModel.from_dict(record)
    except (ValueError, KeyError, TypeError):
        raise Refusal(f"{where} is damaged. Delete it, and its model is fetched again.") from None


def _record_name(key: str) -> str:
    return f"models/{key}.json"


def stored_times(store: Store) -> dict[str, float]:
    """When each source's record was written, by source key."""
    script = f"""[ ! -d "$1" ] || find "$1/" -maxdepth 1 -name '{LONG_HASH}.json' -printf '%f %T@\\n'"""
    lines = store.host.shell(script, store.path("models")).splitlines()
    return {line[:16]: float(line.rpartition(" ")[2]) for line in lines}


def served_folders(applied: Mapping[str, list[Service]]) -> dict[str, str]:
    """The store's folders that these hosts' heads read, there or in a copy, each with a name that it serves."""
    services = chain(*applied.values())
    return {"/".join(path.split("/")[-3:-1]): service["model"] for service in services for path in service["files"]}


def record(store: Store, source: str, new: StoredModel, served: Collection[str] = ()) -> None:
    """Note what `source` is now. One version before it stays to fall back on: the one in a `served` folder, if any."""
    old = lookup(store, source)
    if old:
        new = replace(new, previous=old.previous if old.files == new.files or old.previous in served else old.folder)
    store.write(_record_name(source_key(source)), asdict(new))
    if old:
        delete_files(store.host, store.folder, old.folders - _folders(stored_models(store).values()))


def freed_by(stored: dict[str, StoredModel], keys: Collection[str]) -> set[str]:
    """The folders that only these records use. Sources with the same content share theirs."""
    return _folders(stored.values()) - _folders(it for key, it in stored.items() if key not in keys)


def forget(store: Store, keys: Collection[str]) -> None:
    freed = freed_by(stored_models(store), keys)
    ownership.delete(store.host, store.folder, list(map(_record_name, keys)))
    delete_files(store.host, store.folder, freed)


def _folders(models: Iterable[StoredModel]) -> set[str]:
    return {folder for stored in models for folder in stored.folders}


def delete_files(host: Remote, top: str, folders: Collection[str]) -> None:
    """The models' files in these `folders` below `top`, which is the store or a host's copies."""
    files = [name for name in ownership.ours(host, top, ownership.MODELS) if name.rpartition("/")[0] in folders]
    ownership.delete(host, top, files, sorted(folders))


def header_of(file: File, label: str, with_words: bool = False) -> Header:
    """Of a file on any host. The rest of the file does not travel."""
    with file.host.start(["cat", file.path]) as reader:
        assert reader.stdout
        return read_header(reader.stdout.read, file.size, label, with_words)


def describe(source: str, folder: Path = Path()) -> Model:
    """Read a source's headers, wherever it is, without downloading it. A relative path starts from `folder`."""
    return inspect(resolve(source, folder), source)
