---
# An original is on disk from before its first change until it is back, so a run may be cut short anywhere.
- name: Note the original settings
  ansible.builtin.import_tasks: files.yml
  vars:
    __power_originals: "{{ __power_host.restorable }}"

- name: Install the unit that sets the caps at boot
  ansible.builtin.template:
    src: llamaherd-power.service.j2
    dest: /etc/systemd/system/llamaherd-power.service
    mode: "0644"
  when: __power_host.wanted.caps | length > 0
  notify: Reload systemd's units

- name: Enable it for as long as there are caps
  ansible.builtin.systemd_service:
    name: llamaherd-power.service
    enabled: "{{ __power_host.wanted.caps | length > 0 }}"
    state: "{{ omit if __power_host.wanted.caps else 'stopped' }}"
  when: __cluster_host.power.at_boot or (__power_host.wanted.caps | length > 0 and not ansible_check_mode)

- name: Remove it when there are none
  ansible.builtin.file:
    path: /etc/systemd/system/llamaherd-power.service
    state: absent
  when: __power_host.wanted.caps | length == 0
  notify: Reload systemd's units

- name: Set the caps and the mode now
  ansible.builtin.command:
    argv: [sh, -c, "{{ lookup('ansible.builtin.template', 'set.sh.j2', template_vars={'state': __power_host.now}) }}"]
    expand_argument_vars: false
    removes: /bin/sh # with any such condition, check mode reports the change
  when: __power_host.now.values() is any
  changed_when: true

- name: Forget the originals that are back
  ansible.builtin.import_tasks: files.yml
  vars:
    __power_originals: "{{ __power_host.originals }}"
  when: __power_host.originals != __power_host.restorable and __power_host.wanted.values() is any

- name: Remove the files when nothing is asked for any more
  when: __power_host.wanted.values() is not any
  block:
    - name: Remove the scripts and the record
      ansible.builtin.file:
        path: "{{ __power_folder }}/{{ item }}"
        state: absent
      loop: [boot, restore, record.json]

    - name: Remove their folder, unless it holds something else
      ansible.builtin.command:
        argv: [rmdir, --ignore-fail-on-non-empty, "{{ __power_folder }}"]
        expand_argument_vars: false
      changed_when: true
