from llamaherd.operations.leaving import roster

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(roster)
