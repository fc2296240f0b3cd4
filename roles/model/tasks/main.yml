---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Install what the hosts lack
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}

- name: Start the downloads
  ansible.builtin.import_tasks: start.yml

- name: Build llama.cpp, if a model has to be quantized
  ansible.builtin.import_role: {name: llamaherd.cluster.llama_cpp, tasks_from: install}
  when: __model_started.lacks_quantizer

- name: Store the models
  ansible.builtin.import_tasks: finish.yml
