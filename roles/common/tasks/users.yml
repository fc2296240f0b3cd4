---
- name: Add the missing users
  ansible.builtin.user:
    name: "{{ item }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  loop: "{{ __common_host.missing_users }}"
