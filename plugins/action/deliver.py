from llamaherd.operations.k3s import deliver

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(deliver)
