---
- name: Enable the apt components that hold the GPU driver
  ansible.builtin.include_tasks: components.yml
  when: __common_host.apt_components | length > 0

- name: Install packages
  ansible.builtin.import_tasks: packages.yml
  vars:
    __common_packages: "{{ __common_host.packages }}"

- name: Add the service's user
  ansible.builtin.user:
    name: llamaherd
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  when: not __common_host.has_service_user
