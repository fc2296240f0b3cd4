---
- name: Work out each host's caps and mode
  llamaherd.cluster.power_plan:
  run_once: true
  register: __power_plan

- name: Set those that are asked for, and restore the others
  ansible.builtin.include_tasks: apply.yml
  when: inventory_hostname in __power_plan.hosts

- name: Look at the hosts again, since a mode switches cores on or off
  ansible.builtin.include_role: {name: llamaherd.cluster.preflight, tasks_from: check}
  when: __power_plan.switches_mode and not ansible_check_mode
