---
- name: Remove what llamaherd installed
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}

    - name: Stop the processes of one machine alone
      llamaherd.cluster.stop:
      run_once: true
      when: inference_runtime | default('systemd') == 'process' and reset_confirm | default(false) | bool

    - name: Remove services, firewall rules, k3s, mounts, exports and files
      llamaherd.cluster.reset:
        confirmed: "{{ reset_confirm | default(false) | bool }}"
        models: "{{ reset_models | default(false) | bool }}"
      run_once: true
