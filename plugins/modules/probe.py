DOCUMENTATION = r"""
module: probe
short_description: Look at a host's system, hardware and access
description:
  - Checks the login, become and the data folder of the task's own host, finds a Python, and gathers its facts.
    It changes nothing.
  - Trouble is returned as RV(problem), so that M(llamaherd.cluster.preflight) can report every host's at once.
options:
  ansible_core:
    description: The version of ansible-core, which decides how old the host's Python may be.
    type: str
    required: true
  python:
    description: The interpreter to try first. A value that begins with V(auto) names none.
    type: str
    default: auto
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.preflight]
"""

EXAMPLES = r"""
- name: Look at the host
  llamaherd.cluster.probe:
    ansible_core: "{{ ansible_version.full }}"
  register: __preflight_visit
"""

RETURN = r"""
first_look:
  description: What a shell alone could find out, or null.
  returned: success
  type: dict
probe:
  description: The host's system, CPU, memory, disks, network and GPUs, or null.
  returned: success
  type: dict
problem:
  description: What stands in the way, or nothing.
  returned: success
  type: str
answers:
  description: False if the host seems to be switched off or out of reach.
  returned: success
  type: bool
needs_python:
  description: Whether the system has no Python that is new enough.
  returned: success
  type: bool
"""
