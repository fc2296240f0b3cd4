---
- name: Install a private Python
  llamaherd.cluster.private_python:
  when: __preflight_visit.needs_python

- name: Look again
  ansible.builtin.import_tasks: check.yml
