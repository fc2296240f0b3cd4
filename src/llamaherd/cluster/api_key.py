"""The cluster's API key: a record on the controller, and a file on each host that needs it."""

import re
import secrets
from dataclasses import replace

from llamaherd.errors import Damaged
from llamaherd.node.service import USER
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records

_SECRETS = "secrets.json"
_NEW_KEY = "Delete it, and run `llamaherd down` and `up`. That makes a new API key."


def stored_api_key(state: Records) -> str | None:
    """If the record is damaged, the controller's own copy of the key is as good."""
    try:
        return (state.read(_SECRETS, _NEW_KEY) or {}).get("api_key")
    except Damaged:
        copy = state.host.shell('cat "$1" 2> /dev/null || :', f"{state.host.data_dir}/secrets/api_key")
        if not re.fullmatch(r"lh-[0-9a-f]{48}\n", copy):
            raise
        return copy.strip()


def api_key(state: Records) -> str:
    record = {"api_key": stored_api_key(state) or f"lh-{secrets.token_hex(24)}"}
    if state.read(_SECRETS) != record:
        replace(state, mode=0o600).write(_SECRETS, record)
    return record["api_key"]


def install_key(host: Remote, key: str) -> None:
    host.write(f"{host.data_dir}/secrets/api_key", f"{key}\n".encode(), 0o640, USER if host.has_own_users else "")
