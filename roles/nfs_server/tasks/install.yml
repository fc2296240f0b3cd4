---
- name: Keep the controller's export in step with the whole inventory
  run_once: true
  delegate_to: "{{ __cluster_facts.controller }}"
  block:
    - name: Export the store
      ansible.builtin.include_tasks: export.yml
      when: __nfs_server_clients | length > 0

    - name: Withdraw an export that no host needs
      ansible.builtin.file:
        path: "{{ __nfs_server_exports }}"
        state: absent
      when: __nfs_server_clients | length == 0 and __cluster_settings.inference_runtime != 'process'
      notify: Apply the exports
