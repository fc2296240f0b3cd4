---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Mount the store on the hosts that can
  ansible.builtin.import_tasks: install.yml
