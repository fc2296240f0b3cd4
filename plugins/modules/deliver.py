DOCUMENTATION = r"""
module: deliver
short_description: Copy a file from the controller's store to a host
description:
  - Copies over NFS if the host mounts the store, and otherwise over SSH. A file with the right checksum stays.
options:
  file:
    description: The stored file, as M(llamaherd.cluster.k3s_release) returns it.
    type: dict
    required: true
    suboptions:
      name:
        description: Its path within the store.
        type: str
        required: true
      size:
        description: Its size in bytes.
        type: int
        required: true
      sha256:
        description: Its checksum.
        type: str
        required: true
  dest:
    description: The absolute path on the host.
    type: str
    required: true
  mode:
    description: The permissions of a new copy, in octal and in quotes.
    type: str
    default: "0644"
extends_documentation_fragment: [llamaherd.cluster.action, llamaherd.cluster.action.host]
"""

EXAMPLES = r"""
- name: Copy k3s from the store
  llamaherd.cluster.deliver:
    file: "{{ release.hosts[inventory_hostname].binary }}"
    dest: /usr/local/bin/k3s
    mode: "0755"
"""
