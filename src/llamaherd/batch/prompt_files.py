"""A file's extension says whether it is JSON lines, a table or text. What could be read in two ways is refused."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from llamaherd.units import MIB

LONGEST_LINE = 16 * MIB
NAME_KEYS = ("custom_id", "id")
TEXT_KEYS = ("prompt", "system")
LIMITS = ("max_tokens", "max_completion_tokens", "n_predict")
NUMBERS = (*LIMITS, "temperature", "top_p", "top_k", "min_p", "seed", "presence_penalty", "frequency_penalty")
_COLUMNS = (*NAME_KEYS, *TEXT_KEYS, *NUMBERS)
_JSON, _TABLES = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
_LINES_ABOVE_HEADER = 20
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # the second is how surrogateescape marks a byte that is not UTF-8
_STARTS_LIKE_JSON = re.compile(r'\s*(\[?\s*\{\s*("|$)|\[\s*("|$))')
_LIKE_A_HEADER = re.compile(r'(?i)("?[\w -]+"?[,;\t|])*"?prompt"?([,;\t|]("?\w[\w -]*"?)?)*|id, prompt(, \w+)*')
_AS_CSV, _AS_TEXT = "Save it as CSV UTF-8", "Save it as plain text in UTF-8"
_OTHER_FORMATS = (
    (b"PK\3\4", "a zipped document, such as .xlsx, .ods or .docx", _AS_CSV),
    (b"\xd0\xcf\x11\xe0", "an .xls or .doc document", _AS_CSV),
    (b"{\\rtf", "an RTF document", _AS_TEXT),
    (b"%PDF-", "a PDF document", _AS_TEXT),
    (b"PAR1", "a Parquet file", _AS_CSV),
    (b"\x1f\x8b", "compressed with gzip", "Unpack it"),
    ((b"\xff\xfe", b"\xfe\xff"), "UTF-16 text", "Save it as UTF-8 (in a spreadsheet: CSV UTF-8)"),
)
_OTHER_TEXTS = {".html": "HTML", ".htm": "HTML", ".xml": "XML", ".yml": "YAML", ".yaml": "YAML"}

Lines = Iterator[tuple[int, str]]


class BadInput(Exception):
    """Its arguments are the place, such as "row 3", and what is wrong there."""


class Entry(NamedTuple):
    place: str
    value: Any


def entries(path: Path, remarks: list[str]) -> Iterator[Entry]:
    """`remarks` gets a sentence for each part of the file that is passed over."""
    suffix = path.suffix.lower()
    _check_format(path, suffix)
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = _checked(iter(lambda: file.readline(LONGEST_LINE + 1), ""))
        top = list(islice(lines, _LINES_ABOVE_HEADER))
        if first := next(((number, line) for number, line in top if line.strip()), None):
            _check_first_line(*first, suffix)
        lines = chain(top, lines)
        if suffix in _TABLES and first:
            yield from _Table(top, lines).entries(remarks)
            return
        for place, line in ((f"line {number}", line) for number, line in lines if line.strip()):
            yield Entry(place, parsed_json(place, line) if suffix in _JSON else {"prompt": line.strip()})


def _check_format(path: Path, suffix: str) -> None:
    with path.open("rb") as file:
        start = file.read(8)
    for signature, name, cure in _OTHER_FORMATS:
        if start.startswith(signature):
            raise BadInput("line 1", f"this is {name}. {cure}.")
    if suffix in _OTHER_TEXTS:
        raise BadInput("line 1", f"this is {_OTHER_TEXTS[suffix]}. Give a .jsonl, .csv, .tsv or .txt file.")


def _checked(lines: Iterable[str]) -> Lines:
    for number, line in enumerate(lines, 1):
        if _NOT_TEXT.search(line):
            problem = "this is not UTF-8 text. Save the file as UTF-8 (in a spreadsheet: CSV UTF-8)."
            raise BadInput(f"line {number}", problem)
        if len(line) > LONGEST_LINE:
            problem = f"it is longer than {LONGEST_LINE // MIB} MiB. Put each prompt on a line of its own."
            raise BadInput(f"line {number}", problem)
        yield number, line.removeprefix("\ufeff")  # files that were joined keep their marks


def _check_first_line(number: int, line: str, suffix: str) -> None:
    """Read as text, a table or JSON under another name would give nonsense prompts."""
    place, line, is_text = f"line {number}", line.strip()[:1000], suffix not in (*_JSON, *_TABLES)
    if line.startswith("```"):
        raise BadInput(place, "this is a Markdown code fence. Delete it, and the one that closes it.")
    if line.startswith("[") and (suffix in _JSON or _STARTS_LIKE_JSON.match(line)):
        cure = "Put one object on each line of a .jsonl file, as `jq -c '.[]'` does."
        raise BadInput(place, f"this is a JSON array. {cure}")
    if suffix not in _JSON and _STARTS_LIKE_JSON.match(line):
        raise BadInput(place, "this is JSON. Name the file .jsonl.")
    if is_text and "prompt" in line.lower() and _LIKE_A_HEADER.fullmatch(line):
        raise BadInput(place, "this is the header of a table. Name the file .csv, or else delete that line.")


def parsed_json(place: str, text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            twin = Counter(key for key, __ in pairs).most_common(1)[0][0]
            raise BadInput(place, f"the key {twin!r:.40} appears twice. Keep one.")
        return mapping

    try:
        return json.loads(text, parse_constant=refuse, object_pairs_hook=without_twins)
    except (ValueError, RecursionError) as error:
        reason = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise BadInput(place, f"this is not valid JSON ({reason}). Write one whole object on each line.") from None


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _cells(lines: Sequence[str], delimiter: str) -> list[str]:
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])


class _Table:
    """Rows are numbered as a spreadsheet does, where a cell of several lines is still one row."""

    def __init__(self, top: list[tuple[int, str]], lines: Lines) -> None:
        csv.field_size_limit(LONGEST_LINE)
        self._first, header, self._delimiter = self._find_header(top)
        self._above = [line for __, line in top[: self._first - 1]]
        self._lines = islice(lines, self._first, None)
        self._columns = list(map(_column, _cells([header], self._delimiter)))
        self._named = max(index for index, column in enumerate(self._columns, 1) if column)
        # Who types a space after each comma of the header does so in the rows too. Otherwise a space is text.
        self._is_spaced = self._delimiter != "\t" and all(it[:1] == " " for it in header.split(self._delimiter)[1:2])
        self._is_spaced &= self._named > 1

    @staticmethod
    def _find_header(top: list[tuple[int, str]]) -> tuple[int, str, str]:
        for number, line in top:
            for delimiter in _DELIMITERS:
                if "prompt" in map(_column, cells := _cells([line], delimiter)):
                    # A lone column does not show its delimiter, and where that is a semicolon, commas go unquoted.
                    return number, line, delimiter if len(cells) > 1 else _NO_DELIMITER
        number, line = next(it for it in top if it[1].strip())
        cells = max((_cells([line], delimiter) for delimiter in _DELIMITERS), key=len)
        found = ", ".join(map(repr, cells))
        cure = "Call one of them prompt. If there is no header, add one."
        raise BadInput(f"row {number}", f"no column is called prompt, only {found:.200}. {cure}")

    def entries(self, remarks: list[str]) -> Iterator[Entry]:
        self._check_header(remarks)
        for place, row, lines in self._rows():
            if any(cell.strip() for cell in row):
                self._check_row(place, row, lines)
                cells = {key: cell for key, cell in zip(self._columns, row, strict=False) if key in _COLUMNS}
                filled = {
                    key: cell if key in TEXT_KEYS else cell.strip() for key, cell in cells.items() if cell.strip()
                }
                yield Entry(place, {"prompt": "", **filled})

    def _check_header(self, remarks: list[str]) -> None:
        for column in _COLUMNS:
            if self._columns.count(column) > 1:
                raise BadInput(f"row {self._first}", f"two columns are called {column}. Rename one.")
        titles = 0
        for number, line in enumerate(self._above, 1):
            filled = sum(bool(cell.strip()) for cell in _cells([line], self._delimiter))
            if filled >= self._named > 1:
                problem = f"it is as wide as the header, which is row {self._first}. Move the header above it."
                raise BadInput(f"row {number}", problem)
            titles += bool(filled) and not line.startswith("sep=")
        remarks += [f"The header is row {self._first}, and what is above it is passed over."] * bool(titles)
        if unused := [column for column in self._columns if column and column not in _COLUMNS]:
            remarks.append(f"Columns that are passed over: {', '.join(unused):.200}.")

    def _rows(self) -> Iterator[tuple[str, list[str], list[str]]]:
        """Each with the lines that it was read from."""
        taken: list[str] = []

        def noting() -> Iterator[str]:
            for __, line in self._lines:
                taken.append(line)
                yield line

        number = self._first + 1
        try:
            for row in csv.reader(noting(), delimiter=self._delimiter, skipinitialspace=self._is_spaced, strict=True):
                yield f"row {number}", row, taken
                number += 1
                taken.clear()
        except csv.Error:
            problem = 'its quotes do not match. Put a cell that has a quote in quotes, and write its own as "".'
            raise BadInput(f"row {number}", problem) from None

    def _check_row(self, place: str, row: list[str], lines: list[str]) -> None:
        delimiter = self._delimiter
        cure = f"Put a cell that holds {delimiter!r} in quotes"
        if any(cell.strip() for cell in row[self._named :]):
            raise BadInput(place, f"it has more cells than the header. {cure}, with no space before them.")
        if len(row) < self._named:
            raise BadInput(place, f"it has {len(row)} cells, but the header has {self._named}. Add the empty ones.")
        if self._named > 1 and len(lines) > 1 and all(map(self._is_like_a_row, lines)):
            raise BadInput(
                place,
                f"a quote opens there and closes {len(lines) - 1} lines on, but each of those looks like a row. "
                'If they are, put both cells in quotes and write their own as "". If not, use a .jsonl file.',
            )
        # Only a cell without quotes loses its first spaces in this second reading.
        loose = _cells(lines, delimiter) if any(cell[:1] == " " for cell in row) else row
        for column, before, cell, bare in zip(self._columns, ["", *self._columns], row, loose, strict=False):
            if cell != bare and column in TEXT_KEYS and cell.lstrip()[:1] == '"':
                raise BadInput(place, f"there is a space before the quote that opens its {column}. Delete the space.")
            if cell != bare and before in TEXT_KEYS and delimiter != "\t" and bare:
                problem = f"its {before} seems to go on after a {delimiter!r}, with {bare!r:.40}."
                raise BadInput(place, f"{problem} {cure}, or else delete the space after it.")

    def _is_like_a_row(self, line: str) -> bool:
        cells = line.rstrip("\n").split(self._delimiter)
        is_prose = not self._is_spaced and any(cell[:1] in (" ", "") for cell in cells[1 : self._named])
        return self._named <= len(cells) <= len(self._columns) and bool(cells[0]) and not is_prose
