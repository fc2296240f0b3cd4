"""Edit group_vars/all/models.yml, keeping the user's comments."""

import contextlib
import io
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import TaggedScalar
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from llamaherd import user_files
from llamaherd.cluster.folder import Folder
from llamaherd.errors import HerdError, Refusal
from llamaherd.models.naming import short_name
from llamaherd.models.source import local_path
from llamaherd.scheduler.spec import listed_entry

from .output import note

_VARIABLE = "llamaherd_models"
_URL_WITH_SECRET = re.compile(rb"://\S*[?@]")


def entry_for(model: str, **settings: Any) -> dict[str, Any]:
    """The entry for a model as it was typed on the command line. Settings that are None are left out."""
    path = local_path(model, Path.cwd())
    given = {key: value for key, value in settings.items() if value is not None}
    return {"name": short_name(model), "source": str(path) if path else model, **given}


class ModelsFile:
    def __init__(self, folder: Folder, unlisted: list[dict[str, Any]]) -> None:
        """`unlisted` is what the folder serves as long as it has no list."""
        self.path, self._yaml = folder.models_file, YAML()
        self._yaml.indent(sequence=4, offset=2)
        self._yaml.preserve_quotes, self._yaml.width = True, 4096
        elsewhere = [file for file in folder.mentions(rb"^[^#\n]*\bllamaherd_models\s*[:=]") if file != self.path]
        if elsewhere:
            raise Refusal(
                f"{_VARIABLE} is set in {elsewhere[0]}. Edit it there and run `up`, or move it to {self.path}."
            )
        self._before = self.path.read_bytes() if self.path.exists() else None
        try:
            self._content = self._yaml.load(self._before or b"") or {}
            self.entries = self._content.setdefault(_VARIABLE, unlisted)
        except (YAMLError, AttributeError) as error:
            has_pasted_spaces = "\N{NO-BREAK SPACE}".encode() in (self._before or b"")
            hint = "\nIt has no-break spaces, as text from a web page does. Type those again." * has_pasted_spaces
            raise Refusal(f"{self.path} cannot be edited, as it is no plain YAML mapping: {error}{hint}") from None
        if not isinstance(self.entries, list) or not all(isinstance(entry, dict) for entry in self.entries):
            raise Refusal(f"{self.path}: {_VARIABLE} is no list of entries. Correct it, or delete the file.")
        self._unedited = self._dumped()
        self._serves_one = folder.is_local
        self._replaced: list[str] = []
        self._loses_text = False

    @property
    def readable(self) -> list[dict[str, str]]:
        return [{key: str(value) for key, value in listed.items()} for listed in self.entries]

    @contextlib.contextmanager
    def as_draft(self) -> Iterator[str]:
        """The path of a private copy with the edits, for Ansible's --extra-vars."""
        with tempfile.NamedTemporaryFile(suffix=".yml", buffering=0) as draft:
            self._yaml.dump({_VARIABLE: self.entries}, draft)
            yield draft.name

    def drop(self, model: str) -> str | None:
        """Take the entry with this name or source off the list, and return its name."""
        if not (known := listed_entry(self.readable, model)):
            return None
        del self.entries[self.readable.index(known)]
        self._loses_text = True
        if not self.entries:  # after a comment, ruamel would put the [] where no YAML reader accepts it
            del self._content[_VARIABLE]
            self.entries = self._content[_VARIABLE] = []
        return str(known.get("name"))

    def serve(self, entry: dict[str, Any], name: str | None, add: bool) -> str:
        """List the model and return its name. A new one takes the place of the others, unless it is to be added."""
        readable = self.readable
        known = listed_entry(readable, entry["source"])
        is_new = not known or (add and name not in (None, known.get("name")))
        name = name or str((entry if is_new else known).get("name"))
        others = [listed for listed in readable if is_new or listed is not known]
        replaces = not add and (is_new or self._serves_one)
        if not replaces and any(listed.get("name") == name for listed in others):
            raise Refusal(f"Another model is served as {name!r}. Give this one a name of its own with --name.")
        if is_new:
            self.entries.append({**entry, "name": _text(name), "source": _text(entry["source"])})
        else:
            chosen = self.entries[readable.index(known)]
            chosen.update({key: value for key, value in entry.items() if key not in ("name", "source")})
            chosen.update({"name": _text(name)} if name != known.get("name") else {})
        for index in reversed(range(len(readable))):
            if replaces and any(readable[index] is other for other in others):
                self._replaced.insert(0, repr(readable[index].get("name")))
                del self.entries[index]
                self._loses_text = True
        return name

    @contextlib.contextmanager
    def saved(self) -> Iterator[None]:
        """Write the file, and put the old one back if serving it fails."""
        self._make_folder()
        if self._replaced:
            advice = "" if self._serves_one else " To serve models side by side, use --add."
            note(f"This stops {', '.join(self._replaced)}.{advice}", "yellow")
        if self._before and self._loses_text:
            note(f"The list as it was is kept in {user_files.back_up(self.path)}")
        written = self._dumped()
        if self._before is None or written != self._unedited:
            user_files.replace(self.path, written, is_private=bool(_URL_WITH_SECRET.search(written)))
        try:
            yield
        except HerdError:
            if self.path.is_file() and self.path.read_bytes() == written:  # or else it has been edited since
                self.path.unlink() if self._before is None else user_files.replace(self.path, self._before)
            raise

    def _dumped(self) -> bytes:
        text = io.BytesIO()
        self._yaml.dump(self._content, text)
        return text.getvalue()

    def _make_folder(self) -> None:
        """Ansible ignores group_vars/all.yml once there is a folder group_vars/all, so that file moves in."""
        folder = self.path.parent
        files = (folder.with_suffix(suffix) for suffix in ("", ".yml", ".yaml", ".json"))
        single = None if folder.is_dir() else next((file for file in files if file.is_file()), None)
        staging = folder.with_name(".all") if single else folder
        staging.mkdir(parents=True, exist_ok=True)
        if single:
            moved = single.rename(staging / f"main{single.suffix or '.yml'}")
            staging.rename(folder)
            note(f"Moved {single} to {folder / moved.name}, where Ansible reads it beside models.yml.")


def _text(value: str) -> Any:
    """A scalar that Ansible reads as exactly this text: no template, and no YAML 1.1 number or truth value."""
    if re.search("{[{%#]", value):
        return TaggedScalar(value, style='"', tag="!unsafe")
    return DoubleQuotedScalarString(value)
