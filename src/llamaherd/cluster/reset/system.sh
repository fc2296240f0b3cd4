# shellcheck shell=sh disable=SC2154 # the caller sets $data
mount_dir=$(findmnt --fstab -O x-llamaherd -no TARGET) || :
if [ "$mount_dir" ] && found "the mount $mount_dir"; then
    for kind in mount automount; do
        systemctl stop -- "$(systemd-escape --path --suffix=$kind "$mount_dir")" || :
    done
    sed -i --follow-symlinks '/^[^#].*,x-llamaherd\b/d' /etc/fstab
    systemctl daemon-reload
    rmdir "$mount_dir" 2> /dev/null || :
fi

exports=/etc/exports.d/llamaherd.exports
if [ -e $exports ] && found "the export of the store"; then
    rm $exports
    exportfs -ra
    [ "$(exportfs)" ] || systemctl -q disable --now nfs-server.service
fi

if grep -qs PERSISTENCE_MODE "$data/power/restore" && found "the power settings"; then
    sh "$data/power/restore" 2>&1 | sed 's/^/notice: /'
fi

for user in llamaherd llamaherd-build; do
    if getent passwd $user | grep -q :/nonexistent: && found "the user $user"; then
        userdel --force $user
    fi
done
