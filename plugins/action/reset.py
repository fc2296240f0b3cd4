from llamaherd.operations.leaving import reset

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(reset)
