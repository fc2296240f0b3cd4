---
- name: Delete models that are not in use
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Delete them from the store and the hosts
      llamaherd.cluster.forget_models:
        source_keys: "{{ rm_source_keys }}"
      run_once: true
