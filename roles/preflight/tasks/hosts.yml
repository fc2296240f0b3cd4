---
- name: Look at every host and check it
  ansible.builtin.import_tasks: check.yml

- name: Go on without the nodes that are paused, down or leaving
  ansible.builtin.meta: end_host
  when: inventory_hostname in ansible_facts.llamaherd_cluster.untouched

- name: Give hosts with too old a Python a private one
  ansible.builtin.include_tasks: python.yml
  when: ansible_facts.llamaherd_cluster.without_python | length > 0 and not ansible_check_mode

- name: Use the Python that was found, and notice a host that vanishes
  ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
    ansible_python_interpreter: "{{ ansible_facts.llamaherd_cluster.hosts[inventory_hostname].python }}"
    ansible_ssh_extra_args: "{{ __preflight_host.ssh_extra_args }}"

- name: Use it on the controller too when the play leaves that out
  ansible.builtin.set_fact: # noqa: var-naming[no-role-prefix]
    ansible_python_interpreter: "{{ ansible_facts.llamaherd_cluster.hosts[groups.controller[0]].python }}"
  delegate_to: "{{ groups.controller[0] }}"
  delegate_facts: true
  run_once: true
  when:
    - groups.controller[0] not in ansible_play_batch
    - ansible_facts.llamaherd_cluster.hosts[groups.controller[0]].probed
