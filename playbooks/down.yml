---
- name: Stop serving, and keep everything that the next run needs
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Stop the gateway and every head and worker
      llamaherd.cluster.stop:
      run_once: true
