---
- name: Wait for the downloads, convert and store the models
  llamaherd.cluster.store_models:
    step: finish
  run_once: true
  when: __model_started is not defined or __model_started is changed
