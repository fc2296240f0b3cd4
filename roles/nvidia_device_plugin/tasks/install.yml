---
- name: Offer the GPUs to pods
  run_once: true
  block:
    - name: Work out how each node shares its GPUs
      llamaherd.cluster.gpu_plan:
      register: __nvidia_device_plugin_plan

    - name: Apply a DaemonSet and its configuration for each way of sharing
      llamaherd.cluster.k3s_objects:
        part: device-plugin
        kinds: [DaemonSet, ConfigMap]
        definition: "{{ __nvidia_device_plugin_plan.objects | map('to_json') | join('\n---\n') }}"

    - name: Label each node with its way
      ansible.builtin.command:
        argv: "{{ ['/usr/local/bin/k3s', 'kubectl', 'label', '--overwrite', 'node', item.key] + item.value }}"
        removes: /usr/local/bin/k3s # with any such condition, check mode reports the change
      delegate_to: "{{ __nvidia_device_plugin_plan.server | default(inventory_hostname, true) }}"
      loop: "{{ __nvidia_device_plugin_plan.labels | dict2items }}"
      changed_when: true

    - name: Wait until each offers its cards times its slices
      llamaherd.cluster.k3s_wait:
        until: gpus

    - name: Name the hosts whose GPUs cannot be offered
      ansible.builtin.fail:
        msg: "{{ __nvidia_device_plugin_plan.problems | join('\n') }}"
      when: __nvidia_device_plugin_plan.problems | length > 0
