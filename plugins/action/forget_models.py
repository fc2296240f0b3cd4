from llamaherd.operations.models import forget_models

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(forget_models)
