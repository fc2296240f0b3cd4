---
__dashboard_kind: "{{ __cluster_settings.dashboard_kind }}"
__dashboard_charts:
  headlamp: {repo: "https://kubernetes-sigs.github.io/headlamp/", version: 0.45.0}
  # The archived project's old address is dead.
  kubernetes-dashboard: {repo: "https://kubernetes-retired.github.io/dashboard/", version: 7.13.0}
__dashboard_repo: "{{ __cluster_settings.dashboard_chart_repo or __dashboard_charts[__dashboard_kind].repo }}"
__dashboard_version: "{{ __cluster_settings.dashboard_chart_version or __dashboard_charts[__dashboard_kind].version }}"
