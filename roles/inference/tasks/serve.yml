---
- name: Install llamaherd-node
  llamaherd.cluster.node_program:
  run_once: true
  register: __inference_program

- name: Plan and serve the models
  block:
    - name: Measure what has changed and start the best plan
      llamaherd.cluster.inference:
        program_is_current: "{{ __inference_program is not changed }}"
      run_once: true
      when: inference_mode == 'rpc'

    - name: Run a job
      ansible.builtin.import_tasks: job.yml
      when: inference_mode == 'mpi'
  always:
    - name: Cache the connection settings and the API key
      llamaherd.cluster.cache_connections:
      run_once: true
