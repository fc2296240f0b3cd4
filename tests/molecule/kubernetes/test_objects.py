"""The add-ons and the EKS export, as far as an API server without GPUs, registries or a cloud can judge them."""

import json
import urllib.request

import pytest
from support import k3s_lab
from support.manifests import CHARTS, add_on, eks_export, gpu_deployments, gpu_job
from support.serving import eventually, json_of
from support.shapes import DENSE_8B, DENSE_405B
from support.volcano_stand_in import QUEUE

from llamaherd.cli.tunnel import close_tunnels
from llamaherd.cli.view import View
from llamaherd.cluster.folder import Folder
from llamaherd.errors import HerdError
from llamaherd.kubernetes import device_plugin, pods
from llamaherd.kubernetes.device_plugin import GpuNode, Sharing
from llamaherd.kubernetes.kubectl import Part, is_true, resource
from llamaherd.settings import defaults

NO_IMAGE = "localhost/absent:1"
GPU_NODES = ["node1", "node2"]
CRDS = (
    "helm.cattle.io_helmcharts",
    "scheduling.volcano.sh_queues",
    "batch.volcano.sh_jobs",
    "karpenter.sh_nodepools",
    "karpenter.k8s.aws_ec2nodeclasses",
)


@pytest.fixture(scope="module")
def kubectl(lab):
    return k3s_lab.kubectl(lab)


@pytest.fixture(scope="module")
def _crds(kubectl, schemas):
    for name in CRDS:
        k3s_lab.add_crd(kubectl, schemas, name)


def everything():
    image = defaults()["nvidia_device_plugin_image"]
    yield from (add_on(chart, dashboard_access=access) for chart in CHARTS for access in ("view", "admin"))
    yield [QUEUE]
    yield device_plugin.objects([GpuNode("a", 1, it) for it in (Sharing(1), Sharing(4), Sharing(4, True))], image)
    yield pods.part(list(gpu_deployments().values()), "key").stamped()
    yield [gpu_job()]
    for export in map(eks_export, (DENSE_8B, DENSE_405B)):
        yield from (export.pool("cluster"), export.plugin(4, image), export.model("llama.cpp"))


@pytest.mark.usefixtures("_crds")
def test_the_api_server_accepts_every_object_in_strict_mode(kubectl):
    for objects in everything():
        kubectl.apply(objects, "--dry-run=server")


@pytest.mark.usefixtures("_crds")
@pytest.mark.parametrize(("change", "error"), [({"rol": "x"}, "rol"), ({"instanceProfile": "x"}, "exactly one of")])
def test_and_would_reject_an_unknown_field_or_a_broken_rule(change, error, kubectl):
    node_class = eks_export(DENSE_8B).pool("cluster")[0]
    with pytest.raises(HerdError, match=error):
        kubectl.apply([{**node_class, "spec": node_class["spec"] | change}], "--dry-run=server")


def test_the_device_plugin_succeeds_only_with_cards_times_slices(kubectl, play):
    """There is no GPU, so the test writes into the node's status what a plugin would."""

    def advertise(count):
        status = json.dumps({"status": {key: {"nvidia.com/gpu": count} for key in ("capacity", "allocatable")}})
        kubectl.run("patch", "node", *GPU_NODES, "--subresource=status", "--type=merge", f"--patch={status}")

    def converge(slices, fails=False, gpu_nodes=tuple(GPU_NODES), away=()):
        cards = {
            "hosts": {name: {"gpus": [{"uuid": "GPU-1"}, {"uuid": "GPU-2"}]} for name in gpu_nodes},
            "untouched": away,
        }
        settings = {"nvidia_device_plugin_time_slices": slices, "nvidia_device_plugin_image": NO_IMAGE}
        return play("nvidia_device_plugin", "install", cards, fails=fails, k3s_wait_seconds=1, **settings)

    def plugins():
        found = kubectl.existing(Part("device-plugin", ["DaemonSet"]))
        return {it["metadata"]["name"]: it["status"]["desiredNumberScheduled"] for it in found if "status" in it}

    try:
        assert "node1: it advertises 0 of nvidia.com/gpu, not 8" in converge(4, fails=True)
        labelled = kubectl.get("nodes", "--selector=nvidia.com/gpu.present=true")
        assert [it["metadata"]["name"] for it in labelled] == GPU_NODES
        assert "changed: " not in converge(4, away=GPU_NODES)
        advertise("8")
        assert "changed: " not in converge(4)
        assert "advertises 8 of nvidia.com/gpu, not 4" in converge(2, fails=True)
        eventually(lambda: plugins() == {"llamaherd-device-plugin-cards-x2": 2})
    finally:
        advertise(None)
        converge(1, gpu_nodes=[])
    assert plugins() == {}


@pytest.fixture
def _headlamp(lab, kubectl, site):
    if k3s_lab.REAL_MIRROR:
        site("--tags=dashboard")
        yield
        return
    service = {"selector": {"app": "headlamp"}, "ports": [{"port": 80}]}
    objects = [
        resource("v1", "Namespace", "headlamp"),
        k3s_lab.web_server("headlamp", "headlamp"),
        resource("v1", "Service", "headlamp", "headlamp", spec=service),
    ]
    kubectl.apply(objects)
    file = lab.folder / "group_vars/all/zz.yml"
    file.write_text("dashboard_kind: headlamp\n")
    site("--tags=dashboard")
    yield
    file.unlink()
    site("--tags=dashboard")
    assert not kubectl.existing(Part("dashboard", ["HelmChart", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"]))
    kubectl.delete(objects[1:])


@pytest.mark.usefixtures("_headlamp")
def test_the_dashboard_verb_gives_a_tunnel_and_a_token_that_may_only_look(lab, llamaherd, kubectl):
    login = json_of(llamaherd("dashboard", "--json"))
    try:
        assert login["url"].startswith("http://127.0.0.1:")
        assert urllib.request.urlopen(login["url"] + ("" if k3s_lab.REAL_MIRROR else "hosts"), timeout=30).status == 200
    finally:
        close_tunnels(View(Folder(lab.folder)).controller)
    review = resource("authentication.k8s.io/v1", "TokenReview", "", spec={"token": login["token"]})
    user = json.loads(kubectl.run("create", "--output=json", objects=[review]))["status"]["user"]["username"]
    asked = ["list nodes", "list pods -A", "list secrets -A", "delete pods -A"]
    answers = [lab.exec("controller", f"k3s kubectl auth can-i {it} --as={user}").stdout.strip() for it in asked]
    assert answers == ["yes", "yes", "no", "no"]
    assert not any(
        login["token"] in file.read_text() for file in (lab.folder / ".llamaherd").iterdir() if file.is_file()
    )


@pytest.mark.skipif(not k3s_lab.REAL_MIRROR, reason="Headlamp and Volcano need the real k3s: set LLAMAHERD_TEST_K3S.")
def test_headlamp_and_volcano_run(kubectl):
    for namespace, count in (("headlamp", 1), ("volcano-system", 3)):
        assert [is_true(it, "Available") for it in kubectl.get("deployments", f"--namespace={namespace}")] == [
            True
        ] * count
    eventually(
        lambda: kubectl.get("queues.scheduling.volcano.sh", "llamaherd")[0].get("status", {}).get("state") == "Open"
    )
