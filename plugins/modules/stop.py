DOCUMENTATION = r"""
module: stop
short_description: Stop the gateway and every head and worker
description:
  - Stops the services on the play's hosts, keeps them from starting at boot, and deletes their pods.
    Builds, models and the plan stay, so serving again measures nothing.
  - A host that cannot be reached fails the task, but only after the others have stopped.
notes:
  - One call acts for the whole cluster, so give the task C(run_once).
  - It needs only C(tasks_from=variables) of the role C(llamaherd.cluster.preflight) first.
extends_documentation_fragment: [llamaherd.cluster.action]
"""

EXAMPLES = r"""
- name: Stop serving
  llamaherd.cluster.stop:
  run_once: true
"""
