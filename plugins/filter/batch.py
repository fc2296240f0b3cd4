"""The entry of llamaherd_models that a batch job runs."""

from collections.abc import Callable
from typing import Any

from llamaherd.batch.task import job_entry

from ..plugin_utils.action import plain


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"job_entry": lambda *arguments: job_entry(*plain(arguments))}
