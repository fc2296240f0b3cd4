---
# All without a log, since passwords and URLs with tokens are among them.
- name: Read the host's variables and connection settings
  llamaherd.cluster.variables:
  register: __preflight_host
  no_log: true

- name: Read those of the hosts that the play leaves out
  llamaherd.cluster.variables:
  delegate_to: "{{ item }}"
  loop: "{{ groups.controller | default([]) | union(groups.nodes | default([])) | difference(ansible_play_batch) }}"
  run_once: true
  register: __preflight_others
  no_log: true

- name: Keep them with those hosts
  ansible.builtin.set_fact:
    __preflight_host: "{{ item }}"
  delegate_to: "{{ item.item }}"
  delegate_facts: true
  loop: "{{ __preflight_others.results }}"
  run_once: true
  no_log: true
