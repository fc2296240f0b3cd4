---
__power_host: "{{ __power_plan.hosts[inventory_hostname] }}"
__power_folder: "{{ llamaherd_data_dir }}/power"
