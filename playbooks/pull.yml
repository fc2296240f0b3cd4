---
- name: Bring models into the store, and leave what is served alone
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    ansible_pipelining: true
    __llamaherd_pull: "{{ pull_entries }}"
  roles:
    - llamaherd.cluster.preflight
  tasks:
    - name: Start the downloads
      ansible.builtin.import_role: {name: llamaherd.cluster.model, tasks_from: start}

    - name: Install what converting needs
      ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}
      when: __model_started.converts

    - name: Build llama.cpp to quantize with
      ansible.builtin.import_role: {name: llamaherd.cluster.llama_cpp, tasks_from: install}
      when: __model_started.lacks_quantizer

    - name: Store the models
      ansible.builtin.import_role: {name: llamaherd.cluster.model, tasks_from: finish}

    - name: Cache the connection settings
      llamaherd.cluster.cache_connections:
      run_once: true
