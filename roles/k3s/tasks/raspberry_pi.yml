---
- name: Add the flags to the kernel's command line, and boot with them
  when: inventory_hostname in __cluster_facts.k3s.boot_files
  vars:
    __k3s_boot_file: "{{ __cluster_facts.k3s.boot_files[inventory_hostname] }}"
    # The machine that runs this play cannot be rebooted by it.
    __k3s_is_remote: "{{ __preflight_host.remote.ssh | length > 0 }}"
  block:
    - name: Read the command line
      ansible.builtin.slurp:
        src: "{{ __k3s_boot_file }}"
      register: __k3s_command_line

    - name: Write it with the flags # noqa: risky-file-permissions (FAT has none)
      ansible.builtin.template:
        src: cmdline.txt.j2
        dest: "{{ __k3s_boot_file }}"

    - name: Have it on the card before the power can go
      ansible.builtin.command: sync
      changed_when: false

    - name: Reboot
      ansible.builtin.reboot:
      when: __k3s_is_remote and k3s_reboot | bool
      register: __k3s_rebooted

    - name: Say what is left to do
      ansible.builtin.debug:
        msg: >-
          {{ inventory_hostname }}: k3s needs the memory cgroup, which {{ __k3s_boot_file }} now turns on, and skips
          this host until it has rebooted. Run `sudo reboot` there, then
          `llamaherd up`{{ ' (or set k3s_reboot)' if __k3s_is_remote else '' }}.
      when: __k3s_rebooted is skipped

- name: See whether the memory cgroup is on now
  ansible.builtin.include_role: {name: llamaherd.cluster.preflight, tasks_from: check}
  when: ansible_play_hosts | map('extract', hostvars, '__k3s_rebooted') | select('changed') | length > 0
