---
- name: Look at the host
  llamaherd.cluster.probe:
    python: "{{ ansible_python_interpreter | default('auto') }}"
    ansible_core: "{{ ansible_version.full }}"
  register: __preflight_visit
  when: "'controller' in group_names or 'nodes' in group_names"

- name: Check the inventory and the hosts
  llamaherd.cluster.preflight:
    sources: "{{ ansible_inventory_sources }}"
    play_hosts: "{{ ansible_play_batch }}"
    whole: "{{ __llamaherd_whole | default(false) }}"
    thorough: "{{ __llamaherd_thorough | default(false) }}"
  run_once: true
