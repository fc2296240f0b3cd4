from llamaherd.operations.add_ons import k3s_objects

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(k3s_objects)
