DOCUMENTATION = r"""
module: node_program
short_description: Install llamaherd-node on the hosts
description:
  - Writes C(bin/llamaherd-node) in each host's data folder, and makes the folders C(run) and C(secrets) there.
    That program starts, guards and supervises a host's llama.cpp processes.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Install llamaherd-node
  llamaherd.cluster.node_program:
  run_once: true
"""
