---
- name: Make the folder
  ansible.builtin.file:
    path: "{{ __power_folder }}"
    state: directory
    mode: "0755"

- name: Write the script that restores the originals, their record, and the script for each boot
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ __power_folder }}/{{ item.dest }}"
    mode: "0644"
  vars:
    state: "{{ item.state }}"
  loop:
    - {src: set.sh.j2, dest: restore, state: "{{ __power_originals | combine({'removes_unit': true}) }}"}
    - {src: record.json.j2, dest: record.json, state: "{{ __power_originals }}"}
    - {src: set.sh.j2, dest: boot, state: {caps: "{{ __power_host.wanted.caps }}", mode: null}} # nvpmodel keeps a mode
  loop_control:
    label: "{{ item.dest }}"
