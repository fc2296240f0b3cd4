from llamaherd.operations.serving import inference

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(inference)
