"""Read a file of prompts as OpenAI batch requests, or refuse it, naming the line or row."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from llamaherd.errors import Refusal

from .prompt_files import LIMITS, NAME_KEYS, NUMBERS, TEXT_KEYS, BadInput, entries, parsed_json

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"
_NEEDS = {CHAT: "messages", "/v1/completions": "prompt", EMBEDDINGS: "input"}
_OWN_KEYS = (*TEXT_KEYS, *NAME_KEYS)  # any other key of a JSON line is a setting of its request
_NUMBERS = (*NUMBERS, "n")  # which as a column more likely counts the rows
_JSON_NUMBER = re.compile(r" *-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})? *")

Request = dict[str, Any]


def read_requests(path: Path, max_tokens: int = 0, remarks: list[str] | None = None) -> Iterator[Request]:
    """Each has a unique `custom_id`, a `url` and a `body`. `max_tokens` is for those that set no limit."""
    if not path.is_file():
        raise Refusal(f"There is no file {path} on the control machine. Name a file of prompts.")
    places: dict[str, str] = {}
    try:
        for count, (place, entry) in enumerate(entries(path, [] if remarks is None else remarks), 1):
            request = _request(place, entry, f"request-{count}", max_tokens)
            name = request["custom_id"]
            if places.setdefault(name, place) != place:
                raise BadInput(place, f"the id {name!r} is also on {places[name]}. Make each id unique.")
            yield request
    except BadInput as problem:
        raise Refusal("{}, {}: {}".format(path, *problem.args)) from None
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None
    if not places:
        raise Refusal(f"{path} holds no prompt. Add some.")


def preview(path: Path) -> list[str]:
    """The first prompt as it was read, and what is passed over, since some misreadings only a person can see."""
    remarks: list[str] = []
    request = next(read_requests(path, remarks=remarks))
    body = request["body"]
    texts = [(it["role"], it.get("content")) for it in body["messages"]] if request["url"] == CHAT else []
    texts = texts[-2:] or [(_NEEDS[request["url"]], body[_NEEDS[request["url"]]])]
    shown = (f"{role}: {text!r:.200}{'...' * (len(repr(text)) > 200)}" for role, text in texts)
    return [f"The first prompt is read as {', '.join(shown)}", *remarks]


def _request(place: str, entry: Any, default_name: str, max_tokens: int) -> Request:
    if not isinstance(entry, dict):
        raise BadInput(place, 'this is not a JSON object. Write one on each line, such as {"prompt": "Hello"}.')
    name = next((entry[key] for key in NAME_KEYS if entry.get(key) not in (None, "")), default_name)
    if type(name) not in (str, int):
        raise BadInput(place, f"the id is {name!r}. Make it text or a whole number.")
    url, body = _batch_request(place, entry) if "body" in entry else _plain(place, entry)
    body = {key: value for key, value in body.items() if key not in ("model", "stream", "stream_options")}
    body |= {key: _number(place, key, body[key]) for key in _NUMBERS if isinstance(body.get(key), str)}
    if url == CHAT:
        body["messages"] = _messages(place, body["messages"])
    if max_tokens and not any(body.get(key) for key in LIMITS):
        body["max_tokens"] = max_tokens
    return {"custom_id": str(name), "url": url, "body": body}


def _number(place: str, key: str, text: str) -> Any:
    """Tables that were turned into JSON have their numbers as text, which llama.cpp does not take."""
    if not _JSON_NUMBER.fullmatch(text):
        raise BadInput(place, f"{key} is {text[:40]!r}. Make it a number, or leave it out.")
    return parsed_json(place, text)


def _messages(place: str, messages: Any) -> list[dict[str, Any]]:
    """A chat template would pass a role such as `User` on to the model as it stands."""
    if not isinstance(messages, list) or not all(isinstance(it, dict) and "role" in it for it in messages):
        raise BadInput(place, 'messages must be a list such as [{"role": "user", "content": "Hello"}].')
    tidied = [{**it, "role": it["role"].strip().lower() if isinstance(it["role"], str) else ""} for it in messages]
    for message, given in zip(tidied, messages, strict=True):
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", message["role"]):
            raise BadInput(place, f"a role is {given['role']!r:.40}. Use one such as system, user or assistant.")
    return tidied


def _batch_request(place: str, entry: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    url, body = entry.get("url", CHAT), entry["body"]
    if beside := [key for key in (*TEXT_KEYS, "messages", *_NUMBERS) if entry.get(key) not in (None, "")]:
        raise BadInput(place, f"it has a body, and {beside[0]} beside it. Keep one, or move that into the body.")
    if not isinstance(url, str) or url not in _NEEDS:
        raise BadInput(place, f"the url is {url!r}. Use one of {', '.join(_NEEDS)}.")
    if not isinstance(body, dict) or not body.get(_NEEDS[url]):
        raise BadInput(place, f"the body has no {_NEEDS[url]}, which {url} needs. Add it.")
    return url, body


def _plain(place: str, entry: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    body = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
    system = [{"role": "system", "content": entry["system"]}] if entry.get("system") else []
    if messages := entry.get("messages"):
        if entry.get("prompt"):
            raise BadInput(place, "it has both a prompt and messages. Make the prompt the last message, or keep one.")
        return CHAT, {**body, "messages": system + messages if isinstance(messages, list) else messages}
    if "prompt" not in entry:
        raise BadInput(
            place, f"it has no prompt, messages or body, only {', '.join(entry)[:200] or 'nothing'}. Add one."
        )
    if not isinstance(entry["prompt"], str) or not entry["prompt"].strip():
        raise BadInput(place, "the prompt is empty or not text. Fill it in, or delete it.")
    return CHAT, {**body, "messages": [*system, {"role": "user", "content": entry["prompt"]}]}
