---
argument_specs:
  main:
    short_description: A web dashboard for k3s, behind a login
    options:
      dashboard_kind:
        description: Which one. Kubernetes Dashboard is archived and gets no fixes.
        type: str
        choices: [headlamp, kubernetes-dashboard, none]
        default: headlamp
      dashboard_access:
        description: What a token from `llamaherd dashboard` may do. With view it can change nothing and read no Secret.
        type: str
        choices: [view, admin]
        default: view
      dashboard_chart_repo:
        description: A mirror of the Helm repository. Empty means the project's own.
        type: str
        default: ""
      dashboard_chart_version:
        description: The chart's version. Empty means the pinned one.
        type: str
        default: ""
      # Ansible refuses a parameter that is not listed.
      llamaherd_data_dir: &shared {type: raw, description: See the role cluster.}
      llamaherd_store_dir: *shared
      inference_runtime: *shared
