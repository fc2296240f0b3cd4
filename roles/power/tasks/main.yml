---
- name: Set the caps and modes that are asked for, and restore the others  # noqa: run-once[task]
  llamaherd.cluster.power:
  run_once: true
  register: __power_result

- name: Look at the hosts again, since a mode switches cores on or off
  ansible.builtin.include_role:
    name: llamaherd.cluster.preflight
    tasks_from: check
    apply:
      tags: [always]
  when: __power_result.switched_mode and not ansible_check_mode
