---
- name: Check the models and start their downloads
  llamaherd.cluster.store_models:
    step: start
    pull: "{{ __llamaherd_pull | default(none) }}"
  run_once: true
  register: __model_started
