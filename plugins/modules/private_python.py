DOCUMENTATION = r"""
module: private_python
short_description: Install a Python for a host whose own is too old
description:
  - Installs Python 3.12 from C(llama_cpp_conda_channel) into C(python) in the host's data folder, unless it is there.
    The host needs no Python for this, and its own stays as it is.
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.host]
"""

EXAMPLES = r"""
- name: Install a private Python
  llamaherd.cluster.private_python:
  when: inventory_hostname in ansible_facts.llamaherd_cluster.without_python
"""
