---
# Not the apt module, which needs python3-apt for the system's own Python, and that may be too old for Ansible.
- name: Install with apt-get
  ansible.builtin.command:
    argv: "{{ ['sh', '-ec', __common_install, 'sh'] + __common_packages }}"
  environment:
    DEBIAN_FRONTEND: noninteractive
    LC_ALL: C
  register: __common_installed
  changed_when: "'Setting up ' in __common_installed.stdout"

- name: Name what would be installed
  ansible.builtin.debug:
    var: __common_packages
  changed_when: true
  when: ansible_check_mode
