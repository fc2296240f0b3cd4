"""What a model is called: by default in the API, and by the verbs that look at the store."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from llamaherd.errors import Refusal

from .catalog import StoredModel, source_key
from .origin import SHOWN_PAIR
from .source import local_path

ID_LENGTH = 12  # of a source key


def short_name(source: str) -> str:
    path = local_path(source, Path())
    last_part = path.name if path else re.split("[?#]", source)[0].rstrip("/").rpartition("/")[2]
    name = re.sub(r"(?i)(-\d{5}-of-\d{5})?\.gguf$|-gguf(?=:|$)", "", last_part).lower()
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode() or "model"


def stored_name(stored: StoredModel) -> str:
    return short_name(stored.source.partition(SHOWN_PAIR)[0] if stored.model.kind == "vision" else stored.source)


def key_named(stored: Mapping[str, StoredModel], typed: str) -> str | None:
    """The record that has this source, or else this id or name."""
    if source_key(typed) in stored:
        return source_key(typed)
    keys = [
        key for key, it in stored.items() if typed == it.source or typed.lower() in (key[:ID_LENGTH], stored_name(it))
    ]
    if len(keys) > 1:
        choices = ", ".join(f"{key[:ID_LENGTH]} ({stored[key].source})" for key in keys)
        raise Refusal(f"{len(keys)} stored models are called {typed!r}. Give the id of one: {choices}.")
    return next(iter(keys), None)


def source_named(stored: Mapping[str, StoredModel], typed: str) -> str:
    """The source of the stored model that is called so. Anything else is taken to be a source itself."""
    is_a_source = "/" in typed or local_path(typed, Path())
    key = None if is_a_source else key_named(stored, typed)
    if key and source_key(stored[key].source) != key:
        raise Refusal(
            f"The store keeps the source of {typed!r} only in part, as {stored[key].source}. "
            "Give the whole source, or the name of its entry in llamaherd_models."
        )
    return stored[key].source if key else typed
