"""Let Ansible read the inventories and variables that Windows editors save."""

from typing import Any

from ansible.parsing.dataloader import DataLoader
from ansible.plugins.inventory import BaseInventoryPlugin

from llamaherd.text import as_utf8

DOCUMENTATION = """
name: unicode
short_description: Read files that have a byte-order mark, or are not UTF-8
description:
  - Parses nothing itself. Once it is enabled, every other plugin gets such a file as plain UTF-8.
author: llamaherd
"""

_read = DataLoader._get_file_contents


def _read_as_utf8(loader: Any, file_name: str) -> tuple[bytes, bool]:
    content, is_plain = _read(loader, file_name)
    return as_utf8(content), is_plain


class InventoryModule(BaseInventoryPlugin):
    def __init__(self) -> None:
        super().__init__()
        # INI, YAML, group_vars and host_vars all come through this method, and no setting names their encoding.
        DataLoader._get_file_contents = _read_as_utf8

    def verify_file(self, path: str) -> bool:
        return False
