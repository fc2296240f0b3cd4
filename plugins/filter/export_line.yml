---
DOCUMENTATION:
  name: export_line
  author: llamaherd (!UNKNOWN)
  short_description: The line of /etc/exports that shares a folder read-only
  description:
    - Every user of a client reads as the anonymous user. The export has an C(fsid) that follows from the folder's path.
  positional: clients
  options:
    _input:
      description: The folder's absolute path.
      type: str
      required: true
    clients:
      description: The addresses that may mount it.
      type: list
      elements: str
      required: true

EXAMPLES: |
  - name: Share the store with two nodes
    ansible.builtin.lineinfile:
      path: /etc/exports
      line: "{{ '/srv/llamaherd' | llamaherd.cluster.export_line(['192.0.2.11', '192.0.2.12']) }}"

RETURN:
  _value:
    description: The line, with blanks and other special characters of the path as octal escapes.
    type: str
