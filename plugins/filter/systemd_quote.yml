---
DOCUMENTATION:
  name: systemd_quote
  author: llamaherd (!UNKNOWN)
  short_description: Quote a path for a systemd unit
  description:
    - Puts it in double quotes, and escapes backslashes, double quotes and percent signs.
  options:
    _input:
      description: The path.
      type: str
      required: true

EXAMPLES: |
  - name: Run a script whose path has a blank
    ansible.builtin.lineinfile:
      path: /etc/systemd/system/example.service
      regexp: ^ExecStart=
      line: "ExecStart=/bin/sh {{ '/opt/my herd/boot' | llamaherd.cluster.systemd_quote }}"

RETURN:
  _value:
    description: The path as one word of a unit's setting.
    type: str
