"""Stands in for the k3s binary on a lab host, and starts upstream etcd, Kubernetes and containerd.

Like k3s it reads config.yaml, checks tokens and the CA's hash, tells systemd when it is up, imports image archives
and leaves pods running when it stops. It keeps HelmCharts but installs none, and has no DNS,
NetworkPolicy, flannel or second server.
"""

import base64
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml
from k3s_keys import unknown_keys

UPSTREAM = "/opt/kubernetes"
DATA, ETC, RUN = Path("/var/lib/rancher/k3s"), Path("/etc/rancher/k3s"), Path("/run/k3s")
PKI, KUBECONFIG, SOCKET = DATA / "server/tls", DATA / "agent/kubeconfig", RUN / "containerd.sock"
POD_NETWORK, SERVICE_NETWORK = "10.42.0.0/16", "10.43.0.0/16"
PAUSE_IMAGE = "localhost/pause:stand-in"
CONTAINERD = f"""version = 2
root = "{DATA}/agent/containerd"
state = "{RUN}/containerd"
[grpc]
address = "{SOCKET}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
disable_apparmor = true
cni.bin_dir = "{UPSTREAM}/lib/cni"
cni.conf_dir = "{RUN}/cni"
"""
HELM_CHARTS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: helmcharts.helm.cattle.io}
spec:
  group: helm.cattle.io
  scope: Namespaced
  names: {kind: HelmChart, plural: helmcharts}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""
children = []


def main(version):
    verb, *arguments = sys.argv[1:]
    os.environ["PATH"] += f":{UPSTREAM}/bin"
    if verb == "--version":
        print(f"k3s version {version} (stand-in)")
    elif verb == "kubectl":
        os.execvp("kubectl", ["kubectl", f"--kubeconfig={ETC}/k3s.yaml", *arguments])
    else:
        signal.signal(signal.SIGTERM, lambda *__: sys.exit())
        try:
            serve(verb, yaml.safe_load((ETC / "config.yaml").read_text()))
        finally:
            for child in children:
                child.kill()
                child.wait()


def serve(role, config):
    if unknown := unknown_keys(config, role):
        sys.exit(f"A k3s {role} has no {', '.join(unknown)}")
    if role == "server" and "server" in config:
        sys.exit("The stand-in cannot be a second server")
    notify = os.environ.pop("NOTIFY_SOCKET")
    if role == "server":
        start_control_plane(config)
    else:
        join(config)
    start_node(config, role)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", notify)
    imported, routed = set(), 0
    while all(child.poll() is None for child in children):
        import_images(imported)
        if time.monotonic() - routed > 20:
            route_pods(config["node-name"])
            routed = time.monotonic()
        time.sleep(1)
    sys.exit("A component has exited")


def start_control_plane(config):
    address = config["node-ip"]
    if not (PKI / "sa.key").exists():
        networks = (f"--apiserver-advertise-address={address}", f"--service-cidr={SERVICE_NETWORK}")
        options = (f"--cert-dir={PKI}", "--kubernetes-version=1.34.3", "--apiserver-cert-extra-sans=127.0.0.1")
        run("kubeadm", "init", "phase", "certs", "all", *networks, *options)
    ca = (PKI / "ca.crt").read_bytes()
    logins = {"token": "server", "agent-token": "node"}
    for key, user in logins.items():
        write(DATA / "server" / key, f"K10{hashlib.sha256(ca).hexdigest()}::{user}:{config[key]}\n")
    write(PKI / "tokens.csv", "".join(f"{config[key]},{it},{it},system:masters\n" for key, it in logins.items()))
    for path in (KUBECONFIG, ETC / "k3s.yaml"):
        write_kubeconfig(path, "https://127.0.0.1:6443", ca, config["token"])
    start("etcd", data_dir=DATA / "server/db", logger="zap", log_level="error")
    start(
        "kube-apiserver",
        etcd_servers="http://127.0.0.1:2379",
        advertise_address=address,
        service_cluster_ip_range=SERVICE_NETWORK,
        allow_privileged="true",
        feature_gates="SizeBasedListCostEstimate=false",  # needs a newer etcd than conda-forge has
        authorization_mode="RBAC",
        token_auth_file=PKI / "tokens.csv",
        tls_cert_file=PKI / "apiserver.crt",
        tls_private_key_file=PKI / "apiserver.key",
        kubelet_client_certificate=PKI / "apiserver-kubelet-client.crt",
        kubelet_client_key=PKI / "apiserver-kubelet-client.key",
        kubelet_preferred_address_types="InternalIP",
        service_account_issuer="https://kubernetes.default.svc",
        service_account_key_file=PKI / "sa.pub",
        service_account_signing_key_file=PKI / "sa.key",
    )
    until(lambda: kubectl("get", "--raw=/readyz"))
    if not kubectl("get", "crd", "helmcharts.helm.cattle.io", "--ignore-not-found"):
        kubectl("create", f"--filename={write(RUN / 'helmcharts.yaml', HELM_CHARTS)}")
    common = {"kubeconfig": KUBECONFIG, "leader_elect": "false", "secure_port": 0}
    start("kube-scheduler", **common)
    start(
        "kube-controller-manager",
        **common,
        allocate_node_cidrs="true",
        cluster_cidr=POD_NETWORK,
        root_ca_file=PKI / "ca.crt",
        service_account_private_key_file=PKI / "sa.key",
    )


def join(config):
    pin, __, login = config["token"].partition("::")
    password = login.removeprefix("node:")
    unverified = (f"--server={config['server']}", "--insecure-skip-tls-verify", f"--token={password}")
    question = ("get", "configmap", "kube-root-ca.crt", "--output=jsonpath={.data.ca\\.crt}")
    ca = until(lambda: run("kubectl", *unverified, *question)).encode()
    if pin != f"K10{hashlib.sha256(ca).hexdigest()}":
        sys.exit("The token's CA hash does not match the server's CA")
    write_kubeconfig(KUBECONFIG, config["server"], ca, password)


def start_node(config, role):
    name = config["node-name"]
    (RUN / "cni").mkdir(parents=True, exist_ok=True)
    start("containerd", config=write(RUN / "containerd.toml", CONTAINERD), log_level="warn")
    settings = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "authentication": {"x509": {"clientCAFile": str(KUBECONFIG.with_name("ca.crt"))}},
        "authorization": {"mode": "AlwaysAllow"},
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    }
    until(lambda: run("ctr", f"--address={SOCKET}", "version"))
    own = dict(argument.split("=", 1) for argument in config.get("kubelet-arg", []))
    file = write(RUN / "kubelet.json", json.dumps(settings))
    start("kubelet", config=file, kubeconfig=KUBECONFIG, hostname_override=name, node_ip=config["node-ip"], **own)
    untouched = dict.fromkeys(("conntrack_tcp_timeout_established", "conntrack_tcp_timeout_close_wait"), "0s")
    start("kube-proxy", kubeconfig=KUBECONFIG, hostname_override=name, conntrack_max_per_core=0, **untouched)
    subnet = until(lambda: kubectl("get", "node", name, "--output=jsonpath={.spec.podCIDR}"))
    if role == "server":
        kubectl("label", "--overwrite", "node", name, "node-role.kubernetes.io/control-plane=true")
    ipam = {"type": "host-local", "subnet": subnet, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "cni0", "isGateway": True}
    write(RUN / "cni/pods.conf", json.dumps({**bridge, "ipam": ipam}))
    # As under flannel, what leaves the pods' network takes its node's address.
    run("iptables", "-w", "-t", "nat", "-A", "POSTROUTING", "-s", subnet, "!", "-d", POD_NETWORK, "-j", "MASQUERADE")


def import_images(imported):
    for archive in set(DATA.glob("agent/images/*.tar")) - imported:
        run("ctr", f"--address={SOCKET}", "--namespace=k8s.io", "images", "import", archive)
        imported.add(archive)


def route_pods(own_name):
    row = '{.metadata.name} {.spec.podCIDR} {.status.addresses[?(@.type=="InternalIP")].address}{"\\n"}'
    try:
        rows = kubectl("get", "nodes", f"--output=jsonpath={{range .items[*]}}{row}{{end}}").splitlines()
    except subprocess.CalledProcessError:
        return
    for name, *route in map(str.split, rows):
        if name != own_name and len(route) == 2:
            run("ip", "route", "replace", route[0], "via", route[1])


def write_kubeconfig(path, url, ca, token):
    write(path.with_name("ca.crt"), ca.decode())
    entries = {
        "cluster": {"server": url, "certificate-authority-data": base64.b64encode(ca).decode()},
        "user": {"token": token},
        "context": {"cluster": "default", "user": "default"},
    }
    config = {f"{kind}s": [{"name": "default", kind: entry}] for kind, entry in entries.items()}
    write(path, yaml.safe_dump({"apiVersion": "v1", "kind": "Config", "current-context": "default", **config}))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(text)
    return path


def start(program, **flags):
    children.append(subprocess.Popen([program, *(f"--{key.replace('_', '-')}={it}" for key, it in flags.items())]))


def run(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def kubectl(*arguments):
    return run("kubectl", f"--kubeconfig={KUBECONFIG}", *arguments)


def until(attempt):
    while all(child.poll() is None for child in children):
        try:
            if result := attempt():
                return result
        except subprocess.CalledProcessError:
            pass
        time.sleep(2)
    sys.exit("A component has exited")
