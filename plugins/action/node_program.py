from llamaherd.operations.services import node_program

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(node_program)
