"""What the user asks for: these prompts, answered by this model, in that file."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from llamaherd.digest import digest
from llamaherd.errors import Refusal
from llamaherd.models.catalog import WantedModel, source_key, wanted_models
from llamaherd.models.origin import shown
from llamaherd.node.job.answers import record_id
from llamaherd.scheduler.replica import Served
from llamaherd.scheduler.spec import merged_entry

from .prompts import EMBEDDINGS, read_requests

# These tune a service for its users. A job decides them for itself.
_SERVICE_PINS = ("replicas", "slots", "speculation", "prompt_cache_mib")


def job_entry(entries: Sequence[Any], model: str, context: int) -> dict[str, Any]:
    """The entry of llamaherd_models for a job. `model` is a name or a source; without one, the first is meant."""
    listed = wanted_models(entries)
    if not model and not listed:
        raise Refusal("llamaherd_models is empty. Name a model with --model, or with inference_batch_model.")
    source = model or listed[0].name
    entry = merged_entry(entries, {"name": PurePosixPath(shown(source)).name[:100] or "model", "source": source})
    plan = {key: value for key, value in (entry.get("plan") or {}).items() if key not in _SERVICE_PINS}
    return {**entry, "context": context or entry.get("context"), "users": 1, "draft": None, "plan": plan}


@dataclass(frozen=True)
class Task:
    input: str
    output: str
    max_tokens: int
    batch: str  # the same for the same prompts and model, which is how a second run finds the first one's answers
    prompts: int
    size: int  # of the requests as the controller stores them
    sha256: str

    @classmethod
    def read(cls, input_file: Path, output_file: Path, max_tokens: int, model: WantedModel) -> "Task":
        checksum, prompts, size = hashlib.sha256(), 0, 0
        for line in _lines(input_file, max_tokens):
            checksum.update(line)
            prompts, size = prompts + 1, size + len(line)
        batch = digest([checksum.hexdigest(), source_key(model.source), model.extra_args])
        return cls(str(input_file), str(output_file), max_tokens, batch, prompts, size, checksum.hexdigest())

    def lines(self) -> Iterator[bytes]:
        return _lines(Path(self.input), self.max_tokens)

    def check_model(self, served: Served) -> None:
        """Every prompt would fail otherwise."""
        embeds = served.kind == "embedding"
        if not any((request["url"] == EMBEDDINGS) == embeds for request in read_requests(Path(self.input))):
            raise Refusal(
                f"{served.name!r} is {'an' if embeds else 'no'} embedding model, and {'no' if embeds else 'every'} "
                f"request in {self.input} has the url {EMBEDDINGS}. Choose another model with --model."
            )

    def is_done(self) -> bool:
        """Whether the output holds this batch's answers already. Refuses one that they could not be written to."""
        path = Path(self.output)
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise Refusal(f"Cannot write {path}, since {path.parent} is no folder of yours. Name another file.")
        if not os.path.lexists(path) or (path.is_file() and not path.is_symlink() and not path.stat().st_size):
            return False
        if path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                if record_id(self.batch, 1).encode() in file.readline(100):
                    file.seek(0)
                    if sum(1 for __ in file) == self.prompts:
                        return True
        raise Refusal(f"{path} exists, and is not the whole result of this job. Move it away, or name another file.")


def _lines(path: Path, max_tokens: int) -> Iterator[bytes]:
    return (f"{json.dumps(request)}\n".encode() for request in read_requests(path, max_tokens))
