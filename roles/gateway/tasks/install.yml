---
- name: Run the gateway on the controller
  llamaherd.cluster.gateway:
  run_once: true
