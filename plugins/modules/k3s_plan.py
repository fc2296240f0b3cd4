DOCUMENTATION = r"""
module: k3s_plan
short_description: Work out who is a k3s server, and who lacks the release
description:
  - Looks at the k3s on each host and changes nothing. It fails if the server cannot go to C(k3s_version).
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Plan k3s
  llamaherd.cluster.k3s_plan:
  run_once: true
  register: k3s
"""

RETURN = r"""
servers:
  description: The play's servers, beginning with the one that the others join.
  returned: success
  type: list
  elements: str
agents:
  description: The play's other members.
  returned: success
  type: list
  elements: str
lacking:
  description: The hosts that lack the program of C(k3s_version), or images that are to be preloaded.
  returned: success
  type: list
  elements: str
installed_as:
  description: The roles in which each host has k3s installed now.
  returned: success
  type: dict
pod_network:
  description: The pods' address range.
  returned: success
  type: str
fenced_ports:
  description: The first and last port of each of llama.cpp's ranges, which pods must not reach.
  returned: success
  type: list
  elements: list
"""
