---
- name: Install a private Python
  llamaherd.cluster.private_python:
  when: ansible_facts.llamaherd_visit.needs_python

- name: Look again
  ansible.builtin.import_tasks: check.yml
