---
- name: Reload systemd's units
  ansible.builtin.systemd_service:
    daemon_reload: true
