DOCUMENTATION = r"""
module: dashboard_login
short_description: Make a login token for the Kubernetes dashboard
description:
  - Finds the dashboard, asks Kubernetes for a token, and writes both to C(.llamaherd/dashboard.json) in the cluster
    folder. The token is no part of the result, which Ansible may print.
  - It never reports a change, and does nothing in check mode.
options:
  minutes:
    description: How long the token is valid.
    type: int
    default: 60
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Make a token for a working day
  llamaherd.cluster.dashboard_login:
    minutes: 480
  run_once: true
"""
