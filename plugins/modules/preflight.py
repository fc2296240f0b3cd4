DOCUMENTATION = r"""
module: preflight
short_description: Check the inventory and the hosts, and describe the cluster
description:
  - Fails with everything that is wrong at once, or else sets the fact C(llamaherd_cluster), which other modules read.
  - Except in check mode, it takes the cluster's lock until the playbook ends, and notes the hosts' facts on the
    controller. It never reports a change.
  - Give the task C(run_once).
options:
  sources:
    description: The inventory's files and folders, beside which it looks for files that Ansible does not read.
    type: list
    elements: str
    required: true
  play_hosts:
    description: The hosts of the play.
    type: list
    elements: str
    required: true
  whole:
    description: Whether the play runs every role. Only then is C(k3s_version) checked against the servers.
    type: bool
    default: false
  thorough:
    description: Also look for damaged models in the store, and return the fact in spite of problems.
    type: bool
    default: false
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.preflight]
"""

EXAMPLES = r"""
- name: Check the inventory and the hosts
  llamaherd.cluster.preflight:
    sources: "{{ ansible_inventory_sources }}"
    play_hosts: "{{ ansible_play_batch }}"
  run_once: true
"""

RETURN = r"""
problems:
  description: Each thing that is wrong, with its host and its cure.
  returned: always
  type: list
  elements: str
ansible_facts:
  description: C(llamaherd_cluster), with the C(controller), the C(nodes) in service, and the facts of the C(hosts).
  returned: on success, or with O(thorough)
  type: dict
"""
