DOCUMENTATION = r"""
module: k3s_objects
short_description: Make k3s hold a named set of objects
description:
  - Applies the objects with C(kubectl) on a k3s server, and deletes those of the same O(part) that are no longer given.
options:
  part:
    description: The name of the set, which each object gets as a label.
    type: str
    required: true
  kinds:
    description: The kinds of object that are compared and deleted. Others in O(definition) are only applied with them.
    type: list
    elements: str
    required: true
  definition:
    description: The objects, as YAML documents. Leave it empty to delete the set.
    type: str
    default: ""
attributes:
  diff_mode:
    support: full
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Apply the queue
  llamaherd.cluster.k3s_objects:
    part: volcano-queue
    kinds: [Queue]
    definition: "{{ lookup('ansible.builtin.file', 'queue.yml') }}"
  run_once: true
"""
