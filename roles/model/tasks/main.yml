---
- name: Make sure of the unprivileged users
  ansible.builtin.include_role: {name: llamaherd.cluster.common, tasks_from: users, apply: {tags: [always]}}
  when:
    - inference_runtime != 'process'
    - ansible_facts.llamaherd_cluster.hosts[inventory_hostname].missing_users | length > 0

- name: Check the models and start their downloads
  llamaherd.cluster.store_models:
    step: start
  run_once: true
  register: __model_started
