---
- name: Refuse what cannot be served, before anything changes
  llamaherd.cluster.inference:
    operation: check
  run_once: true
