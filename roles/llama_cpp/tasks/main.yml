---
- name: Make sure of the unprivileged users
  ansible.builtin.include_role: {name: llamaherd.cluster.common, tasks_from: users, apply: {tags: [always]}}
  when:
    - inference_runtime != 'process'
    - ansible_facts.llamaherd_cluster.hosts[inventory_hostname].missing_users | length > 0

- name: Build and install llama.cpp  # noqa: run-once[task]
  llamaherd.cluster.llama_cpp:
  run_once: true
  register: __llama_cpp_result
