---
- name: Check the inventory and the hosts
  ansible.builtin.import_role: {name: llamaherd.cluster.preflight}

- name: Install what the hosts lack
  ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}

- name: Check a job's files
  ansible.builtin.import_tasks: job_begin.yml

- name: Go on unless a job's output holds the answers already
  when: not __inference_job.is_done | default(false)
  block:
    - name: Check that the models would fit
      ansible.builtin.import_tasks: check.yml

    - name: Serve the models, or run the job
      ansible.builtin.import_tasks: serve.yml

    - name: Hand the services to the chosen runtime
      ansible.builtin.import_tasks: pods.yml
      when: __cluster_facts.k3s.servers | length > 0 and inference_mode == 'rpc'

    - name: Note who is absent, and forget the hosts that have left
      llamaherd.cluster.roster:
      run_once: true
      when: inference_mode == 'rpc'
