from llamaherd.operations.services import gateway

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(gateway)
