---
- name: Apply the exports
  ansible.builtin.command: exportfs -ra
  delegate_to: "{{ __cluster_facts.controller }}"
  run_once: true
  changed_when: true
