---
- name: Get what the CLI needs to open the dashboard
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Find the dashboard and make a token
      llamaherd.cluster.dashboard_login:
        minutes: "{{ __login_minutes | default(60) | int }}"
      run_once: true

    - name: Cache the connection settings
      llamaherd.cluster.cache_connections:
      run_once: true
