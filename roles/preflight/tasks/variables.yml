---
# All without a log, since passwords and URLs with tokens are among them.
- name: Read the host's variables and connection settings
  llamaherd.cluster.variables:
  register: __preflight_host
  no_log: true

- name: Read those of the hosts that the play leaves out
  llamaherd.cluster.variables:
  delegate_to: "{{ item }}"
  loop: "{{ groups.controller | default([]) | union(groups.nodes | default([])) | difference(ansible_play_batch + __preflight_ended) }}"
  vars:
    # What an earlier role of this play found out about a paused or dead node still holds.
    __preflight_ended: "{{ ansible_facts.llamaherd_cluster.untouched | default([]) | intersect(ansible_play_hosts_all) }}"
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
