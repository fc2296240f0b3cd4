from llamaherd.operations.probe import probe

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(probe)
