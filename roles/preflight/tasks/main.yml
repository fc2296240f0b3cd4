---
- name: Read every host's variables
  ansible.builtin.import_tasks: variables.yml

- name: Check the hosts, and choose those to work on
  ansible.builtin.import_tasks: hosts.yml
