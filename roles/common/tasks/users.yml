---
- name: Add the missing users
  ansible.builtin.user:
    name: "{{ item }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  loop: "{{ __cluster_host.missing_users if __preflight_host.remote.has_own_users else [] }}"
