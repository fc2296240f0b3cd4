---
- name: Take bare hosts to a served model
  hosts: controller:nodes
  gather_facts: false
  become: true
  any_errors_fatal: true
  vars:
    # Fewer round trips, and module arguments never touch a node's disk.
    ansible_pipelining: true
    # The process runtime serves from one user's own folders and leaves the system alone.
    __llamaherd_manages_hosts: "{{ inference_runtime | default('systemd') != 'process' }}"
    __llamaherd_runs_job: "{{ inference_mode | default('rpc') == 'mpi' }}"
    # A job neither needs k3s nor waits for it.
    __llamaherd_has_k3s: "{{ ansible_facts.llamaherd_cluster.k3s.servers | length > 0 and not __llamaherd_runs_job }}"
  # Preflight checks every role's variables at once, so the roles need not repeat that for each host.
  tasks:
    - name: Check a job's files and nodes
      ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: job_begin}
      tags: [inference]
      when: __llamaherd_runs_job
    - name: Check the inventory and the hosts
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, rolespec_validate: false}
      tags: [always, preflight]
    - name: Check that the models would fit
      ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: check}
      tags: [inference]
    - name: Set power caps and modes
      ansible.builtin.import_role: {name: llamaherd.cluster.power, rolespec_validate: false}
      tags: [power]
    - name: Prepare the hosts
      when: __llamaherd_manages_hosts
      block:
        - name: Install packages and the service's user
          ansible.builtin.import_role: {name: llamaherd.cluster.common, rolespec_validate: false}
          tags: [common]
        - name: Export the store
          ansible.builtin.import_role: {name: llamaherd.cluster.nfs_server, rolespec_validate: false}
          tags: [nfs_server]
        - name: Mount the store
          ansible.builtin.import_role: {name: llamaherd.cluster.nfs_client, rolespec_validate: false}
          tags: [nfs_client]
    - name: Start fetching the models
      ansible.builtin.import_role: {name: llamaherd.cluster.model, rolespec_validate: false}
      tags: [model]
    - name: Build llama.cpp meanwhile
      ansible.builtin.import_role: {name: llamaherd.cluster.llama_cpp, rolespec_validate: false}
      tags: [llama_cpp]
    - name: Finish storing the models
      ansible.builtin.import_role: {name: llamaherd.cluster.model, tasks_from: finish}
      tags: [model]
    # No fault of Kubernetes keeps the model from being served: each part is rescued, and the run fails at its end.
    - name: Prepare GPU hosts, before k3s looks for their runtime
      tags: [nvidia_device_plugin]
      when: __llamaherd_has_k3s
      block:
        - name: Install NVIDIA's container toolkit
          ansible.builtin.include_role: {name: llamaherd.cluster.nvidia_device_plugin, tasks_from: toolkit}
      rescue: &carry_on
        - name: Carry on without it
          ansible.builtin.set_fact: {__llamaherd_incomplete: true}
    - name: Form the Kubernetes cluster
      tags: [k3s]
      when:
        - __llamaherd_has_k3s or ansible_facts.llamaherd_cluster.k3s.boot_files | length > 0
        - not __llamaherd_runs_job
      block:
        - name: Run k3s
          ansible.builtin.include_role: {name: llamaherd.cluster.k3s}
      rescue: *carry_on
    - name: Offer the GPUs to pods
      tags: [nvidia_device_plugin]
      when: __llamaherd_has_k3s
      block:
        - name: Run NVIDIA's device plugin
          ansible.builtin.include_role: {name: llamaherd.cluster.nvidia_device_plugin}
      rescue: *carry_on
    - name: Serve the models
      ansible.builtin.import_role: {name: llamaherd.cluster.inference, rolespec_validate: false}
      tags: [inference]
    - name: Hand the services to the chosen runtime
      tags: [inference]
      when: __llamaherd_has_k3s
      block:
        - name: Start or remove their pods
          ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: pods}
      rescue: *carry_on
    - name: Open the endpoint
      ansible.builtin.import_role: {name: llamaherd.cluster.gateway, rolespec_validate: false}
      tags: [gateway]
      when: __llamaherd_manages_hosts and not __llamaherd_runs_job
    - name: Note who is absent, and forget the hosts that have left
      llamaherd.cluster.roster:
      run_once: true
      tags: [roster]
      when: not __llamaherd_runs_job
    - name: Add the dashboard
      tags: [dashboard]
      when: __llamaherd_has_k3s
      block:
        - name: Run the dashboard
          ansible.builtin.include_role: {name: llamaherd.cluster.dashboard}
      rescue: *carry_on
    - name: Add the scheduler for MPI jobs
      tags: [volcano]
      when: __llamaherd_has_k3s
      block:
        - name: Run Volcano
          ansible.builtin.include_role: {name: llamaherd.cluster.volcano}
      rescue: *carry_on
    - name: Fail if a part of Kubernetes did
      llamaherd.cluster.add_on: {name: verdict}
      run_once: true
      tags: [always]
      when: __llamaherd_incomplete | default(false)
