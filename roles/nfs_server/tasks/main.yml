---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Export the store to the hosts that can mount it
  ansible.builtin.import_tasks: install.yml
