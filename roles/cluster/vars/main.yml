---
# From preflight: what it has found, and the variables that count as the controller has them.
__cluster_facts: "{{ ansible_facts.llamaherd_cluster }}"
__cluster_host: "{{ __cluster_facts.hosts[inventory_hostname] }}"
__cluster_settings: "{{ hostvars[groups.controller[0]].__preflight_host.settings }}"
