"""Losing a node, and taking k3s off its hosts. This ends the cluster, so this file must stay the last."""

import yaml
from support import k3s_lab
from support.faults import switched_off
from support.serving import answer, eventually, json_of

VOLUME = "/var/lib/rancher/k3s/storage/pvc/data"
LEFTOVERS = """
pgrep -l 'k3s|kube|containerd|etcd'
grep -ls kubepods /proc/[0-9]*/cgroup
ls -d /usr/local/bin/k3s /etc/systemd/system/k3s* /etc/rancher/k3s/config.yaml /sys/class/net/cni0
findmnt -rno TARGET | grep -E '/kubelet/|/run/k3s'
iptables-save | grep KUBE-
nft list tables | grep llamaherd
"""


def leftovers(lab, host):
    """The script comes as input, so that it does not find its own command line."""
    return lab.remote(host).run(["sh", "-c", "sh 2> /dev/null; :"], LEFTOVERS.encode()).decode()


def test_the_pods_of_a_dead_node_do_not_hold_up_the_new_plan(lab, llamaherd):
    file = lab.folder / "group_vars/all/models.yml"
    variables = yaml.safe_load(file.read_text())
    del variables["llamaherd_models"][0]["plan"]
    file.write_text(yaml.safe_dump(variables))
    with switched_off(lab, "node2"):
        status = json_of(llamaherd("up", "--json"))
    assert [(it["host"], it["in_pod"]) for it in status["services"]] == [("node1", True)]


def test_a_node_that_is_reset_leaves_kubernetes_and_the_model_goes_on(lab, look, llamaherd):
    assert eventually(lambda: "kube" in leftovers(lab, "node2"))
    result = llamaherd("reset", "--limit=node2", "--yes")
    assert result.returncode == 0, result.stderr
    assert (list(k3s_lab.kubectl(lab).nodes()), leftovers(lab, "node2")) == (["controller", "node1"], "")
    assert "Paris" in answer(look())


def test_a_whole_reset_leaves_only_the_volumes_of_the_users_pods(lab, llamaherd):
    lab.remote("node1").shell('mkdir -p "$(dirname "$1")"; echo mine > "$1"', VOLUME)
    result = llamaherd("reset", "--yes")
    assert result.returncode == 0, result.stderr
    assert {host: leftovers(lab, host) for host in lab.addresses} == dict.fromkeys(lab.addresses, "")
    assert lab.exec("node1", f"cat {VOLUME}").stdout == "mine\n"
