from llamaherd.operations.services import cache_connections

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(cache_connections)
