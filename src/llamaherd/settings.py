"""The roles' variables, read from the roles themselves."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PARENT = Path(__file__).resolve().parents[1]
# A clone and the built collection hold this package in src/. A wheel installs the collection beside it.
COLLECTION = _PARENT.parent if _PARENT.name == "src" else _PARENT / "ansible_collections" / "llamaherd" / "cluster"
ROLES = COLLECTION / "roles"


@cache
def defaults() -> dict[str, Any]:
    """Every role's defaults. They hold no Jinja, so they mean the same here as in a play."""
    files = sorted(ROLES.glob("*/defaults/main.yml"))
    return {name: value for file in files for name, value in yaml.load(file.read_bytes(), yaml.CSafeLoader).items()}


@cache
def specs() -> dict[str, dict[str, Any]]:
    """The type and choices of every role variable. A role lists another's as raw."""
    files = (yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in ROLES.glob("*/meta/argument_specs.yml"))
    options = (file["argument_specs"]["main"]["options"] for file in files)
    return {name: spec for listed in options for name, spec in listed.items() if spec["type"] != "raw"}
