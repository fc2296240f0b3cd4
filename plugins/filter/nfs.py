"""Filters for the two NFS roles."""

from collections.abc import Callable
from typing import Any

from llamaherd.cluster.nfs import export_line, fstab_line
from llamaherd.settings import defaults


def setting(hostvars: Any, host: str, name: str) -> Any:
    """A role variable as another host has it: hostvars lacks the roles' defaults."""
    return hostvars[host].get(name, defaults()[name])


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"export_line": export_line, "fstab_line": fstab_line, "setting": setting}
