---
- name: Look at the host
  llamaherd.cluster.probe:

- name: Check the inventory and the hosts
  llamaherd.cluster.preflight:
  run_once: true # noqa: run-once[task]
