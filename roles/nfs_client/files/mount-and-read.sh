# shellcheck shell=sh
# Arguments: the mount point, what is to be mounted there, and whether fstab has just changed.
automount=$(systemd-escape --path --suffix=automount "$1")
mount=$(systemd-escape --path --suffix=mount "$1")

if [ "$3" = True ] || ! systemctl is-active --quiet -- "$automount"; then
  systemctl daemon-reload
  systemctl stop -- "$mount" "$automount"
  systemctl start -- "$automount"
  echo started
fi

if ! timeout 60 ls "$1/" > /dev/null; then
  {
    echo "Cannot read $2 over NFS. Let this host reach the controller's port 2049/tcp;"
    echo "if it has several addresses, set llamaherd_address to the one that faces the controller."
    journalctl --unit="$mount" --lines=5 --output=cat
  } >&2
  exit 1
fi
