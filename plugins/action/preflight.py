from llamaherd.operations.preflight import preflight

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(preflight)
