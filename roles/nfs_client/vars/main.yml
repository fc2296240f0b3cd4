---
__nfs_client_server: "{{ __cluster_facts.hosts[__cluster_facts.controller].address }}"
__nfs_client_source: "{{ __nfs_client_server }}:{{ __cluster_settings.llamaherd_store_dir }}"
__nfs_client_options:
  - ro,nosuid,nodev
  # A read fails, rather than hangs, when the server stays away. Nothing is written, so nothing can be lost.
  - soft,timeo=300,retrans=2
  # Mounted on first use and only while in use, so neither a boot nor `df` waits for the server.
  - nofail,x-systemd.automount,x-systemd.mount-timeout=30,x-systemd.idle-timeout=60
  # Marks the line as ours.
  - x-llamaherd
