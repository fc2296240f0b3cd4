from llamaherd.operations.models import store_models

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(store_models)
