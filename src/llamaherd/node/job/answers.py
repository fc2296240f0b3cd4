"""The answers of a batch: stored as they arrive, at most one for each prompt, and read back in input order."""

from __future__ import annotations

import json
import os
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from llamaherd.node.service import Failure

_FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA user_version = {_FORMAT};
CREATE TABLE IF NOT EXISTS answers (
    number INTEGER PRIMARY KEY, head TEXT, failed INTEGER, tokens INTEGER, record TEXT
);
"""


class Share(NamedTuple):
    prompts: int = 0
    failed: int = 0
    tokens: int = 0


def record_id(batch: str, number: int) -> str:
    """It names the batch, so a finished output file can be told from any other file."""
    return f"batch_req_{batch}_{number}"


def output_record(batch: str, number: int, custom_id: str, status: int | None, body: dict[str, Any]) -> dict[str, Any]:
    """A line of OpenAI's batch output. Without a status, llama.cpp gave no response at all."""
    name, error = record_id(batch, number), body.get("error", {})
    return {
        "id": name,
        "custom_id": custom_id,
        "response": {"status_code": status, "request_id": name, "body": body} if status else None,
        "error": None if status == 200 else {"code": error.get("type"), "message": error.get("message")},
    }


class Answers:
    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(str(path))
        if self._database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
            raise Failure(f"{path} was written by a newer llamaherd. Upgrade this one.")
        self._database.executescript(_SCHEMA)
        sums = self._database.execute("SELECT head, count(*), sum(failed), sum(tokens) FROM answers GROUP BY head")
        self.shares = {head: Share(*figures) for head, *figures in sums}

    @property
    def total(self) -> Share:
        return Share(*map(sum, zip(*self.shares.values())))

    def __contains__(self, number: int) -> bool:
        return bool(self._database.execute("SELECT 1 FROM answers WHERE number = ?", (number,)).fetchone())

    def add(self, number: int, head: str, tokens: int, record: dict[str, Any]) -> None:
        failed, share = record["error"] is not None, self.shares.get(head, Share())
        self._database.execute(
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?)", (number, head, failed, tokens, json.dumps(record))
        )
        self.shares[head] = Share(share.prompts + 1, share.failed + failed, share.tokens + tokens)

    def commit(self) -> None:
        self._database.commit()

    def export(self, path: Path) -> None:
        with path.open("w") as file:
            file.writelines(
                f"{row[0]}\n" for row in self._database.execute("SELECT record FROM answers ORDER BY number")
            )
            file.flush()
            os.fsync(file.fileno())
