---
- name: Check the prompts and the output file
  llamaherd.cluster.batch:
  run_once: true
  register: __inference_job
  when: inference_mode == 'mpi'
