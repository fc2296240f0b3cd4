---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Set power caps and modes
  ansible.builtin.import_tasks: install.yml
