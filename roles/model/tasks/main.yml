---
- name: Check the models and start their downloads
  llamaherd.cluster.store_models:
    step: start
  run_once: true
  register: __model_started
