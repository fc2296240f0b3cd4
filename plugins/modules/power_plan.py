DOCUMENTATION = r"""
module: power_plan
short_description: Work out each host's GPU power caps and Jetson mode
description:
  - Compares the C(power_*) variables with what the hosts have, and refuses a value that a device does not allow.
  - It changes nothing. The role C(llamaherd.cluster.power) applies the result.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Work out each host's caps and mode
  llamaherd.cluster.power_plan:
  run_once: true
  register: power
"""

RETURN = r"""
hosts:
  description: What to set and to restore, for each host that has or needs a setting.
  returned: success
  type: dict
switches_mode:
  description: Whether a Jetson is to change its mode.
  returned: success
  type: bool
"""
