DOCUMENTATION = r"""
module: reset
short_description: Remove llamaherd from the hosts
description:
  - Removes the services, firewall rules, k3s, mounts, exports and files that llamaherd made on the play's hosts.
    Other files in its folders stay.
  - The controller can be reset only with all other hosts, and a node alone only after it has left the cluster.
  - A host that cannot be reached fails the task, but only after the others are done.
options:
  confirmed:
    description: Must be true, except in check mode.
    type: bool
    default: false
  models:
    description: Also empty the store.
    type: bool
    default: false
notes:
  - One call acts for the whole cluster, so give the task C(run_once).
  - It needs only C(tasks_from=variables) of the role C(llamaherd.cluster.preflight) first, so it works on broken hosts.
extends_documentation_fragment: [llamaherd.cluster.action]
"""

EXAMPLES = r"""
- name: Remove all but the store
  llamaherd.cluster.reset:
    confirmed: true
  run_once: true
"""

RETURN = r"""
removed:
  description: What was removed, by host.
  returned: success
  type: dict
"""
