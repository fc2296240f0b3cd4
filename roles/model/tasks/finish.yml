---
- name: Wait for the downloads, convert and store the models
  llamaherd.cluster.store_models:
    step: finish
    pull: "{{ __llamaherd_pull | default(none) }}"
  run_once: true
  when: __model_started.pulled | selectattr('fetched') is any
