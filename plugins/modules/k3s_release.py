DOCUMENTATION = r"""
module: k3s_release
short_description: Fetch a k3s release into the controller's store
description:
  - Fetches the program of C(k3s_version) from C(k3s_mirror) for each architecture, and checks it against the release's
    checksums. If C(k3s_preload_images) is true, it fetches the images too.
options:
  hosts:
    description: The hosts whose architectures are needed.
    type: list
    elements: str
    required: true
attributes:
  check_mode:
    support: partial
    details: It always reports a change, and returns no RV(hosts).
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Fetch k3s for the nodes
  llamaherd.cluster.k3s_release:
    hosts: "{{ groups.nodes }}"
  run_once: true
  register: release
"""

RETURN = r"""
hosts:
  description: Each host's C(binary) and C(images), as files for M(llamaherd.cluster.deliver).
  returned: except in check mode
  type: dict
"""
