from llamaherd.operations.builds import llama_cpp

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(llama_cpp)
