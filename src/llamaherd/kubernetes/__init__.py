"""k3s, its add-ons, services as pods, and manifests for EKS."""
