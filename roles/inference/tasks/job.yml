---
- name: Set up what a job in pods needs
  ansible.builtin.include_tasks: job_volcano.yml
  when: inference_runtime == 'kubernetes'

- name: Launch the job
  llamaherd.cluster.batch:
    task: "{{ __inference_job.task }}"
    kubernetes_error: "{{ __inference_kubernetes_error | default('') }}"
  run_once: true
  register: __inference_result

- name: Show each node's share
  ansible.builtin.debug:
    var: __inference_result.job
  run_once: true
  when: __inference_result.job is defined
