class ModuleDocFragment:
    # !UNKNOWN is Ansible's mark for an author without a GitHub account.
    DOCUMENTATION = r"""
author: llamaherd (!UNKNOWN)
options: {}
attributes:
  action:
    description: Runs on the control machine, and reaches the hosts with their own SSH and become settings.
    support: full
  check_mode:
    description: Can say what it would change, without changing it.
    support: full
  diff_mode:
    description: Can show the change to each file or object, without secrets.
    support: none
"""

    CLUSTER = r"""
options: {}
notes:
  - One call acts for the whole cluster, so give the task C(run_once).
  - Run the role C(llamaherd.cluster.preflight) first. The roles' variables count as that role read them.
"""

    HOST = r"""
options: {}
notes:
  - It acts on the task's own host, so do not give the task C(run_once).
  - Run the role C(llamaherd.cluster.preflight) first. The roles' variables count as that role read them.
"""

    PREFLIGHT = r"""
options: {}
notes:
  - This is a step of the role C(llamaherd.cluster.preflight), which registers each step's result for the next.
    Use the role in your own plays.
"""
