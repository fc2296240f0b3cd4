from llamaherd.operations.add_ons import gpu_plan

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(gpu_plan)
