---
- name: Turn on the memory cgroup of Raspberry Pis
  ansible.builtin.include_tasks: raspberry_pi.yml
  when: __cluster_facts.k3s.boot_files | length > 0

- name: Form the cluster
  ansible.builtin.include_tasks: cluster.yml
  when: __cluster_facts.k3s.servers | length > 0
