"""One host's variables, read with Ansible's precedence, and what is wrong with them."""

from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from typing import Any, TypedDict

from llamaherd.errors import HerdError, Refusal
from llamaherd.remote.host import Remote
from llamaherd.settings import defaults

from . import inventory


class Variables(TypedDict):
    in_play: bool
    ansible_host: str
    settings: dict[str, Any]  # every role's. A bad one has given way to its default, so that checking can go on.
    invalid: dict[str, str]  # why each bad one is
    given: list[str]  # the names that the user has set
    strangers: list[str]  # the names of all other variables
    remote: dict[str, Any]  # a Remote, with its passwords


def read(host: Remote, names: Collection[str], value_of: Callable[[str], Any], in_play: bool) -> Variables:
    """`names` are those of all that the host has, and `value_of` gives a value with its right type."""
    settings, invalid = dict(defaults()), {}
    for name in sorted(settings.keys() & names):
        try:
            value = value_of(name)
            inventory.check_value(host.name, name, value)
            settings[name] = value
        except Refusal as refusal:
            invalid[name] = str(refusal).removeprefix(f"{host.name}: ")
        except HerdError as error:
            invalid[name] = f"{name}: {error}"
    host = replace(
        host, data_dir=settings["llamaherd_data_dir"], has_own_users=settings["inference_runtime"] != "process"
    )
    return Variables(
        in_play=in_play,
        ansible_host=host.ssh[-1] if host.ssh else host.name,
        settings=settings,
        invalid=invalid,
        given=[name for name in settings if settings[name] != defaults()[name]],
        strangers=[name for name in names if name not in settings and not name.startswith("_")],
        remote=asdict(host),
    )
