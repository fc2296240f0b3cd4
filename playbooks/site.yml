---
# Ansible only warns of an inventory that it cannot read, and would succeed with nothing done.
- name: Say why there are no hosts
  hosts: "{{ '!all' if groups.controller | default([]) or groups.nodes | default([]) else 'localhost' }}"
  gather_facts: false
  tasks:
    - name: Check the inventory
      llamaherd.cluster.preflight:
        sources: "{{ ansible_inventory_sources }}"
        play_hosts: []
      tags: [always]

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
    __llamaherd_whole: true
  # A role's main.yml first checks the cluster and installs what it needs. Here that is done once for all of them.
  tasks:
    - name: Read the variables
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: variables}
      tags: [always, preflight]

    - name: Check a job's files and nodes
      when: __llamaherd_runs_job
      tags: [inference]
      block:
        - name: Read its prompts
          ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: job_begin}

        - name: End here if its output holds the answers already
          ansible.builtin.meta: end_play
          when: __inference_job.is_done

    - name: Check the inventory and the hosts
      ansible.builtin.import_role: {name: llamaherd.cluster.preflight, tasks_from: hosts}
      tags: [always, preflight]

    - name: Check that the models would fit
      ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: check}
      tags: [inference]
    - name: Set power caps and modes
      ansible.builtin.import_role: {name: llamaherd.cluster.power, tasks_from: install}
      tags: [power]
    - name: Prepare the hosts
      when: __llamaherd_manages_hosts
      block:
        - name: Install packages and the service's user
          ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: install}
          tags: [common]
        - name: Add only the users, for a run whose tags leave that out
          ansible.builtin.import_role: {name: llamaherd.cluster.common, tasks_from: users}
          tags: [never, model, llama_cpp]
        - name: Export the store
          ansible.builtin.import_role: {name: llamaherd.cluster.nfs_server, tasks_from: install}
          tags: [nfs_server]
        - name: Mount the store
          ansible.builtin.import_role: {name: llamaherd.cluster.nfs_client, tasks_from: install}
          tags: [nfs_client]
    - name: Start fetching the models
      ansible.builtin.import_role: {name: llamaherd.cluster.model, tasks_from: start}
      tags: [model]
    - name: Build llama.cpp meanwhile
      ansible.builtin.import_role: {name: llamaherd.cluster.llama_cpp, tasks_from: install}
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
          ansible.builtin.include_role: {name: llamaherd.cluster.k3s, tasks_from: install}
      rescue: *carry_on
    - name: Offer the GPUs to pods
      tags: [nvidia_device_plugin]
      when: __llamaherd_has_k3s
      block:
        - name: Run NVIDIA's device plugin
          ansible.builtin.include_role: {name: llamaherd.cluster.nvidia_device_plugin, tasks_from: install}
      rescue: *carry_on
    - name: Serve the models
      ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: serve}
      tags: [inference]
    - name: Hand the services to the chosen runtime
      tags: [inference]
      when: __llamaherd_has_k3s
      block:
        - name: Start or remove their pods
          ansible.builtin.import_role: {name: llamaherd.cluster.inference, tasks_from: pods}
      rescue: *carry_on
    - name: Open the endpoint
      ansible.builtin.import_role: {name: llamaherd.cluster.gateway, tasks_from: install}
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
          ansible.builtin.include_role: {name: llamaherd.cluster.dashboard, tasks_from: install}
      rescue: *carry_on
    - name: Add the scheduler for MPI jobs
      tags: [volcano]
      when: __llamaherd_has_k3s
      block:
        - name: Run Volcano
          ansible.builtin.include_role: {name: llamaherd.cluster.volcano, tasks_from: install}
      rescue: *carry_on
    - name: Fail if a part of Kubernetes did
      ansible.builtin.fail:
        msg: Kubernetes is not complete, as said above. Serving does not depend on it.
      run_once: true
      tags: [always]
      when:
        - __llamaherd_has_k3s or ansible_facts.llamaherd_cluster.k3s.boot_files | length > 0
        - ansible_play_hosts_all | map('extract', hostvars) | selectattr('__llamaherd_incomplete', 'defined') | length > 0
