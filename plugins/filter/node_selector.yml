---
DOCUMENTATION:
  name: node_selector
  author: llamaherd (!UNKNOWN)
  short_description: The Kubernetes nodes on which add-ons run
  description:
    - Selects the k3s servers, where plans leave memory for add-ons.
    - If a server is 32-bit Arm, for which the add-ons have no images, it selects a 64-bit architecture instead.
  options:
    _input:
      description: The fact C(llamaherd_cluster), which the role C(llamaherd.cluster.preflight) sets.
      type: dict
      required: true

EXAMPLES: |
  - name: Show where add-ons run
    ansible.builtin.debug:
      msg: "{{ ansible_facts.llamaherd_cluster | llamaherd.cluster.node_selector }}"

RETURN:
  _value:
    description: The labels for a pod's C(nodeSelector).
    type: dict
