---
# Real systemd and reboots, with a stand-in for nvidia-smi and its card. Only the power role runs.
provisioner:
  options:
    tags: power
