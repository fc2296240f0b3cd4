---
- name: Cache what the CLI needs to look at the cluster
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Cache the connection settings and the API key
      llamaherd.cluster.cache_connections:
      run_once: true
