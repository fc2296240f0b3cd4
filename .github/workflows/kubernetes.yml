---
name: Kubernetes with the real k3s

"on":
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  scenario:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      LLAMAHERD_TEST_K3S: /tmp/k3s
      LLAMAHERD_TEST_SCHEMAS: /tmp/schemas
    steps:
      - uses: actions/checkout@v4

      - name: Mirror the pinned k3s, and the next one for the upgrade test
        run: |
          pinned=$(sed -n 's/^k3s_version: //p' roles/k3s/defaults/main.yml)
          next=$(sed -n 's/^NEXT_VERSION = "\(.*\)"/\1/p' tests/support/k3s_lab.py)
          releases=$(sed -n 's/^k3s_mirror: //p' roles/k3s/defaults/main.yml)
          for version in "$pinned" "$next"; do
            for file in k3s sha256sum-amd64.txt k3s-airgap-images-amd64.tar.zst; do
              curl -fsSL --retry 3 --create-dirs -o "$LLAMAHERD_TEST_K3S/$version/$file" "$releases/$version/$file"
            done
          done

      - name: Fetch the upstream schemas
        run: tests/support/fetch-schemas "$LLAMAHERD_TEST_SCHEMAS"

      - name: Load the modules that a container cannot
        run: sudo modprobe -a overlay br_netfilter vxlan ip_set_hash_ip

      - name: Check the charts' values
        run: sudo --preserve-env=LLAMAHERD_TEST_SCHEMAS scripts/test unit -k chart

      # With the real k3s the scenario turns on Headlamp and Volcano, and test_batch_job.py leaves the pods to Volcano.
      - name: Run the scenario, with a batch job under Volcano
        run: sudo --preserve-env=LLAMAHERD_TEST_K3S,LLAMAHERD_TEST_SCHEMAS scripts/test kubernetes
