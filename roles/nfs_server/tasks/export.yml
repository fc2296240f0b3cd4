---
# Role common installs it too, but not on a controller that --limit leaves out.
- name: Install the NFS server
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: packages}
  vars:
    __common_packages: [nfs-kernel-server] # noqa: var-naming[no-role-prefix]
  when: "'nfs-kernel-server' in __cluster_facts.hosts[__cluster_facts.controller].packages | default([])"

- name: Make the store readable
  ansible.builtin.file:
    path: "{{ __nfs_server_store }}"
    state: directory
    mode: a+rx

- name: List the hosts that may read the store
  ansible.builtin.lineinfile:
    path: "{{ __nfs_server_exports }}"
    regexp: ^/
    line: "{{ __nfs_server_store | llamaherd.cluster.export_line(__nfs_server_clients) }}"
    create: true
    mode: "0644"
  register: __nfs_server_list

- name: Run the NFS server
  ansible.builtin.systemd_service:
    name: nfs-server.service
    state: started
    enabled: true
  when: not ansible_check_mode

# Every time, because the service counts as running even when its exports fail.
- name: Make sure that the exports are in force
  ansible.builtin.command: exportfs -ra
  changed_when: __nfs_server_list is changed
