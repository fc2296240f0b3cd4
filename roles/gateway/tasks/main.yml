---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Install what the hosts lack
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}

- name: Install llamaherd-node, which tests the endpoint
  llamaherd.cluster.node_program:
  run_once: true

- name: Open the endpoint
  ansible.builtin.import_tasks: install.yml
  when: __cluster_settings.inference_runtime != 'process'
