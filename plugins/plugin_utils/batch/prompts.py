"""Read a file of prompts in any of its formats as OpenAI batch requests, or refuse it, naming the line."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NoReturn

from ...module_utils.errors import Refusal
from ..units import MIB

CHAT, EMBEDDINGS = "/v1/chat/completions", "/v1/embeddings"
LONGEST_LINE = 16 * MIB
_NEEDS = {CHAT: "messages", "/v1/completions": "prompt", EMBEDDINGS: "input"}
_NAME_KEYS = ("custom_id", "id")
_OWN_KEYS = ("prompt", "system", *_NAME_KEYS)  # any other key of a JSON line is a setting of its request
_LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
_NUMBERS = (*_LIMITS, "temperature", "top_p", "top_k", "min_p", "seed", "n", "presence_penalty", "frequency_penalty")
_JSON_NUMBER = re.compile(r" *-?(0|[1-9][0-9]*)(\.[0-9]+)? *")
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_STARTS_LIKE_JSON = re.compile(r'\s*\[?\s*\{\s*"')
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # the second is how surrogateescape marks a byte that is not UTF-8

Request = dict[str, Any]
Lines = Iterator[tuple[int, str]]


class BadLine(Exception):
    """Its arguments are the line's number and what is wrong with it."""


def read_requests(path: Path, max_tokens: int = 0) -> Iterator[Request]:
    """Each has a unique `custom_id`, a `url` and a `body`. `max_tokens` is for those that set no limit."""
    if not path.is_file():
        raise Refusal(f"There is no file {path} on the control machine. Name a file of prompts.")
    first_lines: dict[str, int] = {}
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = _checked(iter(lambda: file.readline(LONGEST_LINE + 1), ""))
            for count, (line, entry) in enumerate(_entries(lines, path.suffix.lower()), 1):
                request = _request(line, entry, f"request-{count}", max_tokens)
                name = request["custom_id"]
                if first_lines.setdefault(name, line) != line:
                    raise BadLine(line, f"the id {name!r} is also on line {first_lines[name]}. Make each id unique.")
                yield request
    except BadLine as problem:
        raise Refusal("{}, line {}: {}".format(path, *problem.args)) from None
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.") from None
    if not first_lines:
        raise Refusal(f"{path} holds no prompt. Add some.")


def _checked(lines: Iterable[str]) -> Lines:
    for number, line in enumerate(lines, 1):
        if _NOT_TEXT.search(line):
            raise BadLine(number, "this is not UTF-8 text. Save the file as UTF-8 (in a spreadsheet: CSV UTF-8).")
        if len(line) > LONGEST_LINE:
            raise BadLine(number, f"it is longer than {LONGEST_LINE // MIB} MiB. Put each prompt on a line of its own.")
        yield number, line.removeprefix("\ufeff")  # files that were joined keep their marks


def _entries(lines: Lines, suffix: str) -> Iterator[tuple[int, Any]]:
    """Content outranks the name, since a table or JSON read as plain text would give nonsense prompts."""
    top = list(islice(lines, _LINES_ABOVE_HEADER))
    filled = [(number, line) for number, line in top if line.strip()]
    lines = chain(top, lines)
    if filled and filled[0][1].startswith("```"):
        raise BadLine(filled[0][0], "this is a Markdown code fence. Delete it, and the one that closes it.")
    if suffix in (".jsonl", ".ndjson", ".json") or (filled and _STARTS_LIKE_JSON.match(filled[0][1])):
        if filled and filled[0][1].lstrip().startswith("["):
            raise BadLine(filled[0][0], "this is a JSON array. Put one object on each line, as `jq -c '.[]'` does.")
        return ((number, _parsed(number, line)) for number, line in lines if line.strip())
    is_table = suffix in (".csv", ".tsv")
    for number, line in filled if is_table else filled[:1]:
        if delimiter := _header_delimiter(line):
            return _rows(islice(lines, number - 1, None), number, delimiter)
    if is_table and filled:
        raise BadLine(filled[0][0], "no column is called prompt. Add a header row, or name the file .txt.")
    return ((number, {"prompt": line.strip()}) for number, line in lines if line.strip())


def _parsed(number: int, line: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(line, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise BadLine(number, f"this is not valid JSON ({reason}). Write one whole object on each line.") from None


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _header_delimiter(line: str) -> str | None:
    for delimiter in _DELIMITERS if len(line) < csv.field_size_limit() else "":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if "prompt" in map(_column, cells):
            # A lone column does not show its delimiter, and a spreadsheet that uses semicolons leaves commas unquoted.
            return delimiter if len(cells) > 1 else "\0"
    return None


def _rows(lines: Lines, first: int, delimiter: str) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(LONGEST_LINE)
    reader = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    try:
        columns = list(map(_column, next(reader)))
        if columns.count("prompt") > 1:
            raise BadLine(first, "two columns are called prompt. Rename one.")
        named = max(index for index, column in enumerate(columns, 1) if column)
        number = first + reader.line_num
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[named:]):
                raise BadLine(number, f"it has more cells than the header. Quote a prompt that holds {delimiter!r}.")
            if any(cells):
                entry = {key: cell for key, cell in zip(columns, cells, strict=False) if key in _OWN_KEYS}
                yield number, {"prompt": "", **entry}
            number = first + reader.line_num
    except csv.Error:
        raise BadLine(number, 'its quotes do not match. Inside a quoted cell, write a quote as "".') from None


def _request(line: int, entry: Any, default_name: str, max_tokens: int) -> Request:
    if not isinstance(entry, dict):
        raise BadLine(line, 'this is not a JSON object. Write one on each line, such as {"prompt": "Hello"}.')
    name = next((entry[key] for key in _NAME_KEYS if entry.get(key) not in (None, "")), default_name)
    if type(name) not in (str, int):
        raise BadLine(line, f"the id is {name!r}. Make it text or a whole number.")
    url, body = _batch_request(line, entry) if "body" in entry and "prompt" not in entry else _plain(line, entry)
    body = {key: value for key, value in body.items() if key not in ("model", "stream", "stream_options")}
    body |= {key: _number(line, key, body[key]) for key in _NUMBERS if isinstance(body.get(key), str)}
    if url == CHAT:
        body["messages"] = _messages(line, body["messages"])
    if max_tokens and not any(body.get(key) for key in _LIMITS):
        body["max_tokens"] = max_tokens
    return {"custom_id": str(name), "url": url, "body": body}


def _number(line: int, key: str, text: str) -> Any:
    """Tables that were turned into JSON have their numbers as text, which llama.cpp does not take."""
    if not _JSON_NUMBER.fullmatch(text):
        raise BadLine(line, f"{key} is {text[:40]!r}. Make it a number, or leave it out.")
    return _parsed(line, text)


def _messages(line: int, messages: Any) -> list[dict[str, Any]]:
    """A chat template would pass a role such as `User` on to the model as it stands."""
    if not isinstance(messages, list) or not all(isinstance(it, dict) and "role" in it for it in messages):
        raise BadLine(line, 'messages must be a list such as [{"role": "user", "content": "Hello"}].')
    tidied = [{**it, "role": it["role"].strip().lower() if isinstance(it["role"], str) else ""} for it in messages]
    for message, given in zip(tidied, messages, strict=True):
        if not re.fullmatch(r"[a-z][a-z0-9_-]*", message["role"]):
            raise BadLine(line, f"a role is {given['role']!r:.40}. Use one such as system, user or assistant.")
    return tidied


def _batch_request(line: int, entry: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    url, body = entry.get("url", CHAT), entry["body"]
    if not isinstance(url, str) or url not in _NEEDS:
        raise BadLine(line, f"the url is {url!r}. Use one of {', '.join(_NEEDS)}.")
    if not isinstance(body, dict) or not body.get(_NEEDS[url]):
        raise BadLine(line, f"the body has no {_NEEDS[url]}, which {url} needs. Add it.")
    return url, body


def _plain(line: int, entry: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    body = {key: value for key, value in entry.items() if key not in _OWN_KEYS}
    system = [{"role": "system", "content": entry["system"]}] if entry.get("system") else []
    if messages := entry.get("messages"):
        return CHAT, {**body, "messages": system + messages if isinstance(messages, list) else messages}
    if "prompt" not in entry:
        raise BadLine(line, f"it has no prompt, messages or body, only {', '.join(entry)[:200] or 'nothing'}. Add one.")
    if not isinstance(entry["prompt"], str) or not entry["prompt"].strip():
        raise BadLine(line, "the prompt is empty or not text. Fill it in, or delete the line.")
    return CHAT, {**body, "messages": [*system, {"role": "user", "content": entry["prompt"]}]}
