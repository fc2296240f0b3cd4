from llamaherd.operations.add_ons import k3s_wait

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(k3s_wait)
