---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Install what the hosts lack
  ansible.builtin.import_tasks: install.yml
