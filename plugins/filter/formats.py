from collections.abc import Callable
from typing import Any

# ansible-doc loads this file without its parent, which is what puts llamaherd on the path.
import ansible_collections.llamaherd.cluster.plugins  # noqa: F401 # pylint: disable=unused-import
from llamaherd.cluster.nfs import export_line, fstab_line
from llamaherd.kubernetes.charts import node_selector
from llamaherd.node.runtimes import quoted


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "export_line": export_line,
            "fstab_line": fstab_line,
            "node_selector": node_selector,
            "systemd_quote": quoted,
        }
