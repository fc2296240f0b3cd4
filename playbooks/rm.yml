---
- name: Delete models that are not in use
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Delete them from the store and the hosts
      llamaherd.cluster.forget_models:
        source_keys: "{{ rm_source_keys }}"
      run_once: true
