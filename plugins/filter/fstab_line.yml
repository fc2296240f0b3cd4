---
DOCUMENTATION:
  name: fstab_line
  author: llamaherd (!UNKNOWN)
  short_description: The line of /etc/fstab that mounts an NFS export
  description:
    - Writes blanks and other special characters of both paths as octal escapes.
  positional: mount_dir, options
  options:
    _input:
      description: The export, as C(ADDRESS:FOLDER).
      type: str
      required: true
    mount_dir:
      description: Where to mount it.
      type: str
      required: true
    options:
      description: The mount options.
      type: list
      elements: str
      required: true

EXAMPLES: |
  - name: Mount the store at boot
    ansible.builtin.lineinfile:
      path: /etc/fstab
      line: "{{ '192.0.2.10:/srv/llamaherd' | llamaherd.cluster.fstab_line('/mnt/llamaherd', ['ro', 'nofail']) }}"

RETURN:
  _value:
    description: The line.
    type: str
