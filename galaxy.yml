---
namespace: llamaherd
name: cluster
version: 0.2.0
description: Turn mismatched Linux machines into one llama.cpp service
readme: README.md
authors: [llamaherd]
license_file: LICENSE
tags: [infrastructure, linux]
build_ignore:
  - ".*"
  - "*__pycache__"
  - "*.tar.gz"
  - ansible.cfg
  - benchmarks
  - context
  - dist
  - execution-environment.yml
  - pyproject.toml
  - scripts
  - site.yml
  - src/ansible_collections
  # Of the tests, only ansible-test's settings stay.
  - tests/*.py
  - tests/integration
  - tests/molecule
  - tests/output
  - tests/support
  - tests/unit
