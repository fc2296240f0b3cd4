# shellcheck shell=sh disable=SC2154 # the caller sets $data
units=/etc/systemd/system

# Without its lease, an abandoned trial starts nothing again.
[ "$dry_run" ] || [ -s "$data/lease" ] || rm -f "$data/lease"

# A unit takes its firewall rules with it when it stops.
for file in "$units"/llamaherd@*.service "$units"/llamaherd-gateway.service; do
    if [ -e "$file" ] && found "the service ${file##*/}"; then
        systemctl -q disable --now "${file##*/}"
        rm "$file"
    fi
done
if [ -z "$dry_run" ]; then
    systemctl stop 'llamaherd@*'
    rm -f /run/systemd/system/llamaherd@*.service
    systemctl daemon-reload
    systemctl reset-failed 'llamaherd[@-]*'
    rm -rf /run/llamaherd-permits
fi

for table in $(nft list tables inet 2> /dev/null | grep -o 'llamaherd_.*'); do
    if found "the firewall table $table"; then nft delete table inet "$table"; fi
done
