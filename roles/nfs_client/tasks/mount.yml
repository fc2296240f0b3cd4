---
- name: Install the NFS client
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: packages}
  vars:
    __common_packages: [nfs-common] # noqa: var-naming[no-role-prefix]
  when: "'nfs-common' in __cluster_host.packages"

- name: List the store in fstab
  ansible.builtin.lineinfile:
    path: /etc/fstab
    regexp: ^[^#].*,x-llamaherd\b
    line: "{{ __nfs_client_source | llamaherd.cluster.fstab_line(llamaherd_mount_dir, __nfs_client_options) }}"
  register: __nfs_client_fstab

- name: Mount the store and read it
  ansible.builtin.command:
    argv:
      - sh
      - -ec
      - "{{ lookup('ansible.builtin.file', 'mount-and-read.sh') }}"
      - sh
      - "{{ llamaherd_mount_dir }}"
      - "{{ __nfs_client_source }}"
      - "{{ __nfs_client_fstab is changed }}"
    expand_argument_vars: false
  register: __nfs_client_read
  changed_when: __nfs_client_read.stdout == 'started'
