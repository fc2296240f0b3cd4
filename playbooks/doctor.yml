---
- name: Look at the cluster and change nothing
  hosts: controller:nodes
  gather_facts: false
  become: true
  check_mode: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
    __llamaherd_whole: true
    __llamaherd_thorough: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Check the inventory and the hosts
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: check}
