---
__nfs_server_store: "{{ __cluster_settings.llamaherd_store_dir }}"
__nfs_server_clients: "{{ __cluster_facts.hosts.values() | selectattr('route', '==', 'nfs') | map(attribute='address') }}"
__nfs_server_exports: /etc/exports.d/llamaherd.exports
