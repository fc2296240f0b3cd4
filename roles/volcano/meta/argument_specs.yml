---
argument_specs:
  main:
    short_description: Volcano's gang scheduler, and a queue for MPI jobs
    options:
      volcano_enabled:
        description: Whether k3s has Volcano. False removes it.
        type: bool
        default: true
      volcano_chart_repo:
        description: The Helm repository.
        type: str
        default: https://volcano-sh.github.io/helm-charts
      volcano_chart_version:
        description: The chart's version.
        type: str
        default: 1.15.1
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
