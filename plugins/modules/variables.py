DOCUMENTATION = r"""
module: variables
short_description: Read a host's variables and connection settings
description:
  - Reads every role's variables for the task's own host, or for the one that it is delegated to, with Ansible's usual
    precedence, and checks their types. It changes nothing.
  - The result holds passwords, so give the task C(no_log).
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.preflight]
"""

EXAMPLES = r"""
- name: Read the host's variables and connection settings
  llamaherd.cluster.variables:
  register: __preflight_host
  no_log: true
"""

RETURN = r"""
settings:
  description: The value of every role's variables. A bad value has given way to its default.
  returned: success
  type: dict
invalid:
  description: What is wrong with each bad one.
  returned: success
  type: dict
given:
  description: The names among them that the user has set.
  returned: success
  type: list
  elements: str
strangers:
  description: The names of the host's other variables.
  returned: success
  type: list
  elements: str
in_play:
  description: False if the task was delegated.
  returned: success
  type: bool
ansible_host:
  description: The name or address that SSH connects to.
  returned: success
  type: str
remote:
  description: The SSH command, become method and environment with which the other modules reach the host.
  returned: success
  type: dict
ssh_extra_args:
  description: The host's own, and the options that make SSH notice a host that vanishes.
  returned: success
  type: str
"""
