"""The `plan` entry of a model: choices that the user pins or forbids."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from llamaherd.choices import check_choice
from llamaherd.errors import Refusal

_CHOICES = {
    "split": ("none", "layer", "tensor"),
    "speculation": ("none", "ngram", "draft"),
    "forbid": ("layer", "tensor", "experts", "replicas", "speculation", "vision"),
}
_LISTS = ("devices", "exclude", "forbid")
_LIMITS = {"replicas": 256, "slots": 4096, "threads": 1024, "ubatch": 8192, "prompt_cache_mib": 2**20}


@dataclass(frozen=True)
class Options:
    head: str | None = None
    split: str | None = None
    devices: tuple[str, ...] = ()  # all of these and no others, as NODE/DEVICE or as NODE for its fastest device
    exclude: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    replicas: int | None = None
    slots: int | None = None  # in all; users beyond them wait in the gateway's queue
    threads: int | None = None
    ubatch: int | None = None
    speculation: str | None = None
    prompt_cache_mib: int = 0

    def allows(self, split: str) -> bool:
        return split not in self.forbid and self.split in (None, split)

    @classmethod
    def parse(cls, entry: Mapping[str, Any], where: str) -> "Options":
        values: dict[str, Any] = {}
        for key, value in entry.items():
            check_choice(key, [field.name for field in fields(cls)], f"{where}: plan has the unknown key")
            items = value if key in _LISTS and isinstance(value, list) else [value]
            for item in items:
                _check(key, item, f"{where}: plan.{key}")
            values[key] = tuple(map(str, items)) if key in _LISTS else value
        return cls(**values)


def _check(key: str, value: Any, where: str) -> None:
    if key in _CHOICES:
        check_choice(value, _CHOICES[key], f"{where} cannot be")
    elif key in _LIMITS and (isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= _LIMITS[key]):
        raise Refusal(f"{where} is {value!r}. Make it a whole number from 1 to {_LIMITS[key]}.")
