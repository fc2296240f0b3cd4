DOCUMENTATION = r"""
module: k3s_wait
short_description: Wait for k3s or one of its add-ons
description:
  - Waits up to C(k3s_wait_seconds), and then fails with what it found. It changes nothing.
  - In check mode it returns at once.
options:
  until:
    description: What to wait for.
    type: str
    required: true
    choices:
      service: k3s is up on the task's own host.
      nodes: Every node of the play is Ready.
      chart: Helm has installed the chart O(name), and its Deployments are available.
      queue: Volcano's queue is open.
      gpus: Each node offers its cards times its time slices.
  name:
    description: Required for O(until=chart). The HelmChart's name.
    type: str
  namespace:
    description: Required for O(until=chart). Where its Deployments are.
    type: str
  repo:
    description: Required for O(until=chart). The chart's repository, which a failure names.
    type: str
notes:
  - Give the task C(run_once), except with O(until=service).
  - Run the role C(llamaherd.cluster.preflight) first.
extends_documentation_fragment: [llamaherd.cluster.action]
"""

EXAMPLES = r"""
- name: Wait until every node is Ready
  llamaherd.cluster.k3s_wait:
    until: nodes
  run_once: true
"""
