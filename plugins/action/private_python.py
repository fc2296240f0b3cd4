from llamaherd.operations.probe import private_python

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(private_python)
