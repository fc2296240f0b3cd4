from llamaherd.operations.batch import batch

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(batch)
