---
- name: Bring models into the store, and leave what is served alone
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
  roles:
    - llamaherd.cluster.preflight
  tasks:
    - name: Check the models and start their downloads
      llamaherd.cluster.store_models:
        pull: "{{ pull_entries }}"
        step: start
      run_once: true
      register: __pull_started

    - name: Install what converting needs
      ansible.builtin.include_role: {name: llamaherd.cluster.common}
      when: __pull_started.converts and inference_runtime | default('systemd') != 'process'

    - name: Build llama.cpp to quantize with
      ansible.builtin.include_role: {name: llamaherd.cluster.llama_cpp}
      when: __pull_started.lacks_quantizer

    - name: Wait for the downloads, convert and store the models
      llamaherd.cluster.store_models:
        pull: "{{ pull_entries }}"
        step: finish
      run_once: true
      when: __pull_started.pulled | selectattr("fetched") is any

    - name: Cache the connection settings
      llamaherd.cluster.contacts:
      run_once: true
