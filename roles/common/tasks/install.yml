---
- name: Enable the apt components that hold the GPU driver
  ansible.builtin.include_tasks: components.yml
  when: __cluster_host.apt_components | length > 0

- name: Install the missing packages
  ansible.builtin.include_tasks: packages.yml
  vars:
    __common_packages: "{{ __cluster_host.packages }}"
  when: __cluster_host.packages | length > 0

- name: Add the users that serve and build
  ansible.builtin.import_tasks: users.yml
