DOCUMENTATION = r"""
module: roster
short_description: Note the absent nodes, and forget those that have left
description:
  - Records on the controller which nodes are paused or down.
  - A host that has left is removed from Kubernetes and from the records. If it is gone from the inventory but can still
    be reached, its services are stopped and its API key is deleted.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Note who is absent, and forget the hosts that have left
  llamaherd.cluster.roster:
  run_once: true
"""
