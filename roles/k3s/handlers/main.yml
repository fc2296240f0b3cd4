---
- name: Restart k3s
  when: not ansible_check_mode # its unit may not exist yet
  block:
    - name: Stop k3s, which leaves its pods running
      ansible.builtin.systemd_service:
        name: "{{ __k3s_unit }}"
        daemon_reload: true
        enabled: true
        state: stopped
      listen: Restart k3s

    - name: Start k3s
      ansible.builtin.systemd_service:
        name: "{{ __k3s_unit }}"
        state: started
        no_block: true # a host that cannot join would block for ever
      listen: Restart k3s

    - name: Wait until k3s is up
      llamaherd.cluster.k3s_wait:
        until: service
      listen: Restart k3s

    - name: Note what it was started with
      ansible.builtin.shell: "{{ __k3s_inputs }} > {{ __k3s_started_with }}"
      changed_when: true
      listen: Restart k3s
