---
dependencies:
  - role: llamaherd.cluster.cluster
