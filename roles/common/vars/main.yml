---
# One broken repository fails the update, yet the packages may well come from another.
__common_install: |
  apt-get -q update || true
  apt-get -q -y -o DPkg::Lock::Timeout=300 --no-install-recommends install "$@"
