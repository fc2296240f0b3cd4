from llamaherd.operations.power import power_plan

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(power_plan)
