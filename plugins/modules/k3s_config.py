DOCUMENTATION = r"""
module: k3s_config
short_description: Write a host's k3s configuration
description:
  - Writes C(/etc/rancher/k3s/config.yaml) with the host's role, its token and C(k3s_node_config), for root alone.
  - The first server makes the tokens and the other hosts get theirs from it, so it must come first.
  - It does not restart k3s.
attributes:
  diff_mode:
    support: full
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.host]
"""

EXAMPLES = r"""
- name: Write k3s's configuration
  llamaherd.cluster.k3s_config:
  throttle: 6
  notify: Restart k3s
"""
