---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Act only on a cluster that has k3s
  when: __cluster_facts.k3s.servers | length > 0
  block:
    - name: Make sure of k3s
      ansible.builtin.import_role: {name: llamaherd.cluster.k3s, tasks_from: unless_installed}

    - name: Run the dashboard
      ansible.builtin.import_tasks: install.yml
