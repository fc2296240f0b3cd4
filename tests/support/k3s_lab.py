"""A lab whose hosts can run pods, with a local mirror of k3s releases: the real ones if given, else the stand-in."""

import hashlib
import io
import json
import os
import platform
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

from llamaherd.kubernetes.kubectl import Kubectl, is_true, resource
from llamaherd.lab import WARM, Image, machine, profile
from llamaherd.node.image import write_archive
from llamaherd.remote import conda
from llamaherd.remote.host import Remote
from llamaherd.settings import defaults

from .serving import eventually

REAL_MIRROR = os.environ.get("LLAMAHERD_TEST_K3S")  # a folder with VERSION/FILE
VERSION = defaults()["k3s_version"]
NEXT_VERSION = "v1.36.5+k3s1"
_UPSTREAM = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd", "cni-plugins"]
_IMAGE = Image(
    packages=(*WARM.packages, "containerd", "iptables", "conntrack", "busybox-static", "python3-yaml"),
    setup="systemctl mask containerd.service",
)


def spec():
    """The profile `twins`, fit for k3s."""
    mounts = {} if REAL_MIRROR else {"/opt/kubernetes": _upstream()}
    twins = profile("twins", _IMAGE)
    return replace(twins, hosts=[replace(host, runs_pods=True, mounts=mounts) for host in twins.hosts], prebuilt=True)


def prepare(lab):
    """Turn k3s on, from the mirror. Only the real one can install charts."""
    mirror = REAL_MIRROR or _stand_in_mirror(lab)
    settings = {"k3s_enabled": True, "k3s_mirror": str(Path(mirror).resolve())}
    if not REAL_MIRROR:
        settings |= {"dashboard_kind": "none", "volcano_enabled": False}
    (lab.folder / "group_vars/all").mkdir(parents=True, exist_ok=True)
    (lab.folder / "group_vars/all/k3s.json").write_text(json.dumps(settings))


def kubectl(lab, wait_seconds=120):
    return Kubectl(lab.remote("controller"), wait_seconds)


def add_crd(kubectl, schemas, name):
    """`name` is that of its file. One that the real k3s has installed stays as it is."""
    crd = ".".join(reversed(name.split("_")))
    if not (REAL_MIRROR and kubectl.get("crd", crd)):
        apply = ["k3s", "kubectl", "apply", "--server-side", "--force-conflicts", "--filename=-"]
        kubectl.server.run(apply, (schemas / f"{name}.yaml").read_bytes())
    eventually(lambda: is_true(kubectl.get("crd", crd)[0], "Established"))


def web_server(name, namespace):
    """A Deployment to take the place of what a chart would install, since the stand-in has no Helm."""
    labels, command = {"app": name}, ["/busybox", "httpd", "-f", "-h", "/etc"]
    pod = {
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "web", "image": "localhost/pause:stand-in", "command": command}],
    }
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return resource("apps/v1", "Deployment", name, namespace, spec=spec)


def _upstream():
    prefix = str(machine.cache("kubernetes") / "1.34.3")
    target = conda.Target(Remote("this machine"), platform.machine(), "2.36", defaults()["llama_cpp_conda_channel"])
    with machine.lock("kubernetes"):
        conda.provide(target, _UPSTREAM, prefix)
    return prefix


def _stand_in_mirror(lab):
    arch, binary = {"x86_64": ("amd64", "k3s"), "aarch64": ("arm64", "k3s-arm64")}[platform.machine()]
    mirror = lab.folder / ".lab" / "mirror"
    for version in (VERSION, NEXT_VERSION):
        folder = mirror / version
        folder.mkdir(parents=True, exist_ok=True)
        files = [folder / binary, folder / f"k3s-airgap-images-{arch}.tar"]
        files[0].write_bytes(_stand_in(version))
        _write_pause_image(lab, files[1])
        checksums = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
        (folder / f"sha256sum-{arch}.txt").write_text("".join(checksums))
    return mirror


def _stand_in(version):
    program = io.BytesIO(b"#!/usr/bin/python3\n")
    with zipfile.ZipFile(program, "a") as archive:
        for name in ("k3s_stand_in.py", "k3s_keys.py"):
            archive.writestr(zipfile.ZipInfo(name), Path(__file__).with_name(name).read_bytes())
        archive.writestr(zipfile.ZipInfo("__main__.py"), f"from k3s_stand_in import main\nmain({version!r})\n")
    return program.getvalue()


def _write_pause_image(lab, path):
    with tempfile.TemporaryDirectory() as root:
        busybox = Path(root, "busybox")
        busybox.write_bytes(lab.remote("controller").run(["cat", "/bin/busybox"]))
        busybox.chmod(0o755)
        os.utime(busybox, (0, 0))
        sleep = {"Entrypoint": ["/busybox", "sleep", "2147483647"]}
        write_archive(path, "localhost/pause:stand-in", [busybox], sleep, root)
