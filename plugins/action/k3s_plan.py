from llamaherd.operations.k3s import k3s_plan

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(k3s_plan)
