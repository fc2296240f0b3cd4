---
- name: Find apt's lists of sources
  ansible.builtin.find:
    paths: [/etc/apt, /etc/apt/sources.list.d]
    patterns: [sources.list, debian.sources]
  register: __common_sources

- name: Add each component where main is listed without it
  ansible.builtin.replace:
    path: "{{ item[0].path }}"
    regexp: '^(?!.*\s{{ item[1] }}(?:\s|$))((?:deb\s|Components:).*\smain)\b'
    replace: '\1 {{ item[1] }}'
  loop: "{{ __common_sources.files | product(__cluster_host.apt_components) }}"
  loop_control:
    label: "{{ item[0].path }}: {{ item[1] }}"
