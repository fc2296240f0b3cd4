# shellcheck shell=sh disable=SC2013,SC2154 # process ids have no blanks, and the parts before this one set variables
# Only a k3s that llamaherd installed. The volumes of the user's own pods, in storage/, stay.
if grep -qsxF "$mark" /etc/rancher/k3s/config.yaml "$units"/k3s*.service && found "k3s"; then
    for unit in k3s.service k3s-agent.service; do
        [ -e "$units/$unit" ] || continue
        systemctl -q disable --now "$unit"
        # Pods and their shims outlive k3s.
        for process in $(grep -lsE "/(kubepods|$unit)" /proc/[0-9]*/cgroup | cut -d / -f 3); do
            kill -KILL "$process" 2> /dev/null || :
        done
    done

    findmnt -rno TARGET | grep -E '^/(run/k3s|run/netns/cni-|var/lib/kubelet/|var/lib/rancher/k3s/agent/)' | sort -r |
        while read -r target; do umount --lazy "$target"; done
    for link in cni0 flannel.1 flannel-wg; do
        ip link delete "$link" 2> /dev/null || :
    done
    if rules=$(iptables-save 2> /dev/null); then
        echo "$rules" | grep -viE 'KUBE-|CNI-|flannel| -i cni0 ' | iptables-restore
    fi

    # Never through a mount that is left, such as a pod's NFS volume. The folders may be mount points themselves.
    for folder in /var/lib/rancher/k3s /var/lib/kubelet /var/lib/cni /run/k3s /run/flannel /etc/rancher/node; do
        [ ! -d "$folder" ] || find "$folder" -xdev -mindepth 1 ! -path '/var/lib/rancher/k3s/storage*' -delete
        rmdir "$folder" 2> /dev/null || :
    done
    rm -f /usr/local/bin/k3s /run/netns/cni-* "$units/k3s.service" "$units/k3s-agent.service"
    systemctl daemon-reload
    # Last, so that a reset which is cut short is finished by the next.
    (cd /etc/rancher/k3s && rm -f k3s.yaml llamaherd-fence config.yaml)
    rmdir -p /etc/rancher/k3s 2> /dev/null || :
fi
