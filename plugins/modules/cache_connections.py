DOCUMENTATION = r"""
module: cache_connections
short_description: Cache the SSH commands and the API key for the command line
description:
  - Writes them to C(.llamaherd) in the cluster folder, so that C(llamaherd status) and its like start without Ansible.
  - It changes no host, and never reports a change.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.cluster]
"""

EXAMPLES = r"""
- name: Cache the connection settings and the API key
  llamaherd.cluster.cache_connections:
  run_once: true
"""
