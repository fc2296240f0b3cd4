DOCUMENTATION = r"""
module: k3s_kubeconfig
short_description: Keep the administrator's kubeconfig in the cluster folder
description:
  - Copies it from the first k3s server to C(.llamaherd/kubeconfig), and notes on the controller who the servers are.
    The other modules find Kubernetes through that note.
  - It never reports a change.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Keep the administrator's kubeconfig
  llamaherd.cluster.k3s_kubeconfig:
  run_once: true
"""
