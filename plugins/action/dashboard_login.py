from llamaherd.operations.add_ons import dashboard_login

from ..plugin_utils.action import ClusterAction


class ActionModule(ClusterAction):
    operation = staticmethod(dashboard_login)
