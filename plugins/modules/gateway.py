DOCUMENTATION = r"""
module: gateway
short_description: Open the cluster's endpoint on the controller
description:
  - Writes HAProxy's configuration and the unit C(llamaherd-gateway) for the plan that is being served, and starts or
    reloads it.
  - Installs the web chat if C(gateway_web_chat) is true. If that fails, it warns and serves the API alone.
  - It needs HAProxy on the controller, and M(llamaherd.cluster.node_program).
attributes:
  diff_mode:
    support: full
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Run the gateway on the controller
  llamaherd.cluster.gateway:
  run_once: true
"""
