---
- name: Check the prompts and the output file
  llamaherd.cluster.batch:
    operation: begin
  run_once: true
  register: __inference_job

- name: End here if the output holds the answers already
  ansible.builtin.meta: end_play
  when: __inference_job.is_done
