---
- name: Enable the apt components that hold the GPU driver
  ansible.builtin.include_tasks: components.yml
  when: __common_host.apt_components | length > 0

- name: Install packages
  ansible.builtin.import_tasks: packages.yml
  vars:
    __common_packages: "{{ __common_host.packages }}"

- name: Add the users that serve and build
  ansible.builtin.import_tasks: users.yml
