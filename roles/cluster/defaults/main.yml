---
# These belong to the whole collection, so they carry its name or their subject's, not the role's.
llamaherd_models:  # noqa: var-naming[no-role-prefix]
  - name: starter
    source: starter
llamaherd_store_dir: /srv/llamaherd  # noqa: var-naming[no-role-prefix]
llamaherd_data_dir: /var/lib/llamaherd  # noqa: var-naming[no-role-prefix]
llamaherd_mount_dir: /mnt/llamaherd  # noqa: var-naming[no-role-prefix]
llamaherd_address: ""  # noqa: var-naming[no-role-prefix]
llamaherd_reserve_gib: 0  # noqa: var-naming[no-role-prefix]
llamaherd_pause: []  # noqa: var-naming[no-role-prefix]
llamaherd_resume: []  # noqa: var-naming[no-role-prefix]
llamaherd_leave: []  # noqa: var-naming[no-role-prefix]
inference_mode: rpc  # noqa: var-naming[no-role-prefix]
inference_runtime: systemd  # noqa: var-naming[no-role-prefix]
