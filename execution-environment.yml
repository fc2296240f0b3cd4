---
# An image for AWX. In a clone: ansible-builder build --tag llamaherd
version: 3

images:
  base_image:
    name: quay.io/centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner>=2.4
  python: meta/requirements.txt
  system: meta/bindep.txt
  galaxy:
    collections:
      - {name: ./collection, type: dir}

# Part by part, since the clone as a whole would hold the build's own folder.
additional_build_files:
  - {src: galaxy.yml, dest: collection}
  - {src: LICENSE, dest: collection}
  - {src: README.md, dest: collection}
  - {src: meta, dest: collection/meta}
  - {src: playbooks, dest: collection/playbooks}
  - {src: plugins, dest: collection/plugins}
  - {src: roles, dest: collection/roles}
  - {src: src/llamaherd, dest: collection/src/llamaherd}
