---
# For an add-on's role that runs alone. It has not been told this role's parameters, so it leaves a running k3s as it is.
- name: Set up k3s if no server has it yet
  when: __cluster_facts.k3s.servers | map('extract', __cluster_facts.hosts, ['k3s', 'role']) is not any
  block:
    - name: Install what the hosts lack
      ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}

    - name: Run k3s
      ansible.builtin.import_tasks: install.yml
