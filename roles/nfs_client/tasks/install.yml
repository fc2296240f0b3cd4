---
- name: Mount the store
  ansible.builtin.include_tasks: mount.yml
  when: __cluster_host.route == 'nfs'
