"""What the rendered Kubernetes objects ask for. The scenario `kubernetes` has a real API server check their form."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from support import tiny_models
from support.machines import MACHINES, Parts
from support.manifests import CHARTS, add_on, eks_export, gpu_deployments, gpu_job, gpu_launch
from support.model_server import ModelServer
from support.shapes import DENSE_8B, DENSE_70B, DENSE_405B, shaped
from support.volcano_stand_in import check_admission

from llamaherd.errors import Refusal
from llamaherd.kubernetes import charts, device_plugin
from llamaherd.kubernetes.device_plugin import GpuNode, Sharing
from llamaherd.kubernetes.handover import obstacle
from llamaherd.kubernetes.kubectl import Part, resource
from llamaherd.kubernetes.pods import Needs
from llamaherd.planning import hardware_file
from llamaherd.planning.options import Options
from llamaherd.planning.plan import Request
from llamaherd.planning.planner import candidates
from llamaherd.settings import defaults

GPU = "nvidia.com/gpu"


def of_kind(objects, kind):
    return [it for it in objects if it["kind"] == kind]


def pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def chart_values(objects):
    return yaml.safe_load(of_kind(objects, "HelmChart")[0]["spec"]["valuesContent"])


def missing_keys(values, known, path=""):
    """A chart leaves a mapping empty where any keys may go."""
    for key, value in values.items():
        if key not in known:
            yield path + key
        elif isinstance(value, dict) and known[key]:
            yield from missing_keys(value, known[key], f"{path}{key}.")


@pytest.mark.parametrize("chart", CHARTS)
def test_every_value_exists_in_its_chart(chart, schemas):
    known = yaml.safe_load((schemas / f"{chart}.values.yaml").read_text())
    assert list(missing_keys({**chart_values(add_on(chart)), "misspelt": 1}, known)) == ["misspelt"]


@pytest.mark.parametrize(
    ("access", "roles"), [("view", ["view", "llamaherd-view-nodes"]), ("admin", ["cluster-admin"])]
)
def test_only_the_login_account_has_rights(access, roles):
    objects = add_on("headlamp", dashboard_access=access)
    bindings = of_kind(objects, "ClusterRoleBinding")
    assert [(it["roleRef"]["name"], it["subjects"][0]["name"]) for it in bindings] == [
        (it, "llamaherd-login") for it in roles
    ]
    values = chart_values(objects)
    assert not values["clusterRoleBinding"]["create"]
    assert not values["config"]["unsafeUseServiceAccountToken"]


def test_the_default_dashboard_is_a_pinned_headlamp():
    chart = of_kind(add_on(defaults()["dashboard_kind"]), "HelmChart")[0]["spec"]
    assert (chart["chart"], chart["repo"].rstrip("/")) == ("headlamp", "https://kubernetes-sigs.github.io/headlamp")
    assert re.fullmatch(r"\d+\.\d+\.\d+", chart["version"])


def test_add_ons_avoid_a_32_bit_server():
    hosts = {"pi": {"arch": "aarch64", "os": {"bits": 32}}, "pc": {"arch": "x86_64"}}
    assert charts.node_selector({"k3s": {"servers": ["pi"], "names": hosts}, "hosts": hosts}) == {
        "kubernetes.io/arch": "amd64"
    }
    assert list(charts.node_selector({"k3s": {"servers": ["pc"], "names": hosts}, "hosts": hosts})) == [
        "node-role.kubernetes.io/control-plane"
    ]


@pytest.mark.parametrize(
    ("machine", "count"),
    [
        ("pi-4", 0),
        ("rx-580", 0),
        ("gtx-1080-on-nouveau", 0),
        ("rtx-3060-before-reboot", 0),
        ("mixed-vendors", 1),
        ("thor", 1),
        ("nano", 1),
        ("eight-gpus", 8),
    ],
)
def test_the_cards_that_the_plugin_must_offer(machine, count, tmp_path):
    assert device_plugin.cards(MACHINES[machine].probe(tmp_path)) == count


@pytest.mark.parametrize(("toolkit", "is_refused"), [("1.7.0-1", True), ("1.11.0~rc.1-1", False)])
def test_a_jetson_needs_a_recent_toolkit(toolkit, is_refused, tmp_path):
    status = f"Package: nvidia-container-toolkit\nStatus: install ok installed\nVersion: {toolkit}\n"
    facts = (MACHINES["nano"] + Parts({"/var/lib/dpkg/status": status})).probe(tmp_path)
    assert (toolkit in device_plugin.toolkit_problem("nano", facts)) == is_refused


def test_one_plugin_for_each_way_of_sharing():
    ways = [Sharing(4), Sharing(4), Sharing(1), Sharing(2, is_jetson=True)]
    objects = device_plugin.objects([GpuNode("a", 1, it) for it in ways], "image")
    whole, jetson, sliced = (yaml.safe_load(it["data"]["config.yaml"]) for it in of_kind(objects, "ConfigMap"))
    assert whole == {"version": "v1"}
    assert sliced == {"version": "v1", "sharing": {"timeSlicing": {"resources": [{"name": GPU, "replicas": 4}]}}}
    assert jetson["flags"] == {"deviceDiscoveryStrategy": "tegra", "plugin": {"deviceIDStrategy": "index"}}
    pods = [pod_of(it)[0] for it in of_kind(objects, "DaemonSet")]
    assert [(*it["nodeSelector"].values(), it["runtimeClassName"]) for it in pods] == [
        (name, "nvidia") for name in ("cards-x1", "jetson-x2", "cards-x4")
    ]


def test_each_pod_gets_its_own_devices_and_no_more():
    (cuda, head), (vulkan, amd), (cpu, plain) = (pod_of(gpu_deployments()[it]) for it in ("nvidia", "amd", "plain"))
    assert (head["resources"]["limits"][GPU], cuda["runtimeClassName"]) == ("2", "nvidia")
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in head["env"]
    assert not any("runtimeClassName" in it for it in (vulkan, cpu))
    assert [it["securityContext"].get("privileged", False) for it in (head, amd, plain)] == [False, True, False]
    mounts = [{mount["mountPath"] for mount in it["volumeMounts"]} for it in (head, amd, plain)]
    assert ["/dev/dri" in it for it in mounts] == [False, True, False]
    assert ["/mnt/store/models/1" in it for it in mounts] == [True, False, False]
    assert [any("secret" in volume for volume in it["volumes"]) for it in (cuda, vulkan, cpu)] == [True, False, False]
    assert (head["readinessProbe"]["httpGet"]["port"], plain["readinessProbe"]["httpGet"]["port"]) == (18100, 21000)


def node(ready="True", gpus=0, **spec):
    return {
        "spec": spec,
        "status": {"conditions": [{"type": "Ready", "status": ready}], "allocatable": {GPU: str(gpus)}},
    }


@pytest.mark.parametrize(
    ("found", "backend", "cards", "reason"),
    [
        (None, "cuda", [1], "not in k3s"),
        (node("Unknown"), "vulkan", [0], "not Ready"),
        (node(unschedulable=True), "vulkan", [0], "cordoned"),
        (node(), "hip", [0], "back end hip"),
        (node(gpus=1), "cuda", [1, 1], "need 2 of nvidia.com/gpu and it offers 1"),
        (node(gpus=4), "cuda", [1, 1], ""),
    ],
)
def test_when_a_host_stays_under_systemd(found, backend, cards, reason):
    answer = obstacle(found, [Needs(1, 1, frozenset([backend]), count) for count in cards])
    assert reason in answer if reason else not answer


def test_slices_add_no_memory():
    """The planner is never told of them, so each of two models fits the card and both together do not."""
    nodes = hardware_file.parse(
        b"nodes: [{name: a, memory_gib: 32, memory_gb_per_s: 40, "
        b"gpus: [{backend: cuda, memory_gib: 8, memory_gb_per_s: 300}]}]",
        "hardware.yml",
    )
    first = Request("first", DENSE_8B, 2048, options=Options(devices=("a/CUDA0",)))
    assert candidates(first, nodes)[0][0].shares[0].bytes > 4 * 2**30
    with pytest.raises(Refusal):
        candidates(first, nodes, [replace(first, name="second")])


def test_a_job_is_one_gang_whose_pods_get_what_the_services_would():
    job, served = gpu_job(), gpu_deployments()
    check_admission(job)
    pods = {task["name"]: task["template"]["spec"] for task in job["spec"]["tasks"]}
    hosts = {name: pod["nodeSelector"]["kubernetes.io/hostname"] for name, pod in pods.items()}
    assert hosts == {"master": "plain", "worker-1": "nvidia", "worker-2": "amd"}
    assert (job["spec"]["schedulerName"], job["spec"]["minAvailable"]) == ("volcano", 3)
    for name, host in hosts.items():
        ours, (pod, theirs) = pods[name]["containers"][0], pod_of(served[host])
        assert pods[name].get("runtimeClassName") == pod.get("runtimeClassName")
        assert ours["securityContext"] == theirs["securityContext"]
        assert ours["resources"]["limits"].get(GPU) == theirs["resources"]["limits"].get(GPU)


def test_a_job_does_not_request_the_memory_that_a_paused_services_pods_keep():
    beside, instead = (it["spec"]["tasks"][0]["template"]["spec"]["containers"][0] for it in map(gpu_job, (0, 1)))
    assert beside["resources"]["requests"]["memory"] != instead["resources"]["requests"]["memory"] == "100Mi"
    assert beside["resources"]["limits"] == instead["resources"]["limits"]


@pytest.mark.parametrize(
    ("queue", "slices", "reason"),
    [
        ("Closed", 4, "the queue llamaherd is not open"),
        ("Open", 2, "on nvidia .* need 4 .* offers 2"),
        ("Open", 4, "^$"),
    ],
)
def test_a_job_needs_an_open_queue_and_slices_beside_the_services(queue, slices, reason):
    served = [{"spec": {**pod_of(it)[0], "nodeName": name}} for name, it in gpu_deployments().items()]
    kubectl = SimpleNamespace(
        get=lambda kind, *__: served if kind == "pods" else [{"status": {"state": queue}}],
        nodes=lambda: {"nvidia": node(gpus=slices), "amd": node(), "plain": node()},
    )
    launcher, job, hosts = gpu_launch(kubectl)
    assert re.search(reason, "\n".join(launcher.obstacles(job, hosts)))


@pytest.mark.parametrize(
    ("model", "instance", "cards"),
    [(DENSE_8B, "g4dn.xlarge", 1), (DENSE_70B, "g6e.xlarge", 1), (DENSE_405B, "p4d.24xlarge", 8)],
)
def test_the_eks_pool_and_pod_are_sized_for_the_model(model, instance, cards):
    export = eks_export(model)
    types = export.pool("c")[1]["spec"]["template"]["spec"]["requirements"][0]
    pod, server = pod_of(export.model("image")[1])
    assert (types["values"][0], server["resources"]["limits"][GPU]) == (instance, cards)
    assert json.dumps(types) in json.dumps(pod["affinity"])
    assert server["command"][server["command"].index("--alias") + 1] == "Chat $$(HOME)"


def test_a_model_beyond_every_instance_is_refused():
    with pytest.raises(Refusal, match="does not fit the GPUs of any one instance"):
        eks_export(shaped(126, 16384, 53248, 128, 8, 128256, bits=16))


@pytest.fixture
def hub(tmp_path):
    tiny_models.write(tmp_path / "tiny.gguf")
    with ModelServer() as server:
        server.add_repository("owner/tiny", {"tiny-Q8_0.gguf": (tmp_path / "tiny.gguf").read_bytes()})
        yield server


def export_eks(hub, *arguments):
    command = [sys.executable, "-m", "llamaherd", "export", "eks", *arguments]
    return subprocess.run(
        command, env=os.environ | {"HF_ENDPOINT": hub.url}, capture_output=True, text=True, check=False
    )


def test_the_exported_pod_fetches_and_checks_its_model(hub, tmp_path):
    result = export_eks(hub, "owner/tiny:Q8_0", "--part=model")
    objects = list(yaml.safe_load_all(result.stdout))
    assert [it["kind"] for it in objects] == ["Namespace", "Deployment", "Service"], result.stderr
    command = [part.replace("/models", str(tmp_path)) for part in pod_of(objects[1])[0]["initContainers"][0]["command"]]
    hub.token = "secret"
    assert subprocess.run([*command[:-1], "0" * 64], env=os.environ | {"HF_TOKEN": "secret"}, check=False).returncode
    assert not list(tmp_path.glob("model*"))
    subprocess.run(command, env=os.environ | {"HF_TOKEN": "secret"}, check=True)
    assert (tmp_path / "model.gguf").read_bytes() == (tmp_path / "tiny.gguf").read_bytes()


def test_a_urls_token_stays_out_of_the_manifest(hub, tmp_path):
    hub.files["/tiny.gguf"] = (tmp_path / "tiny.gguf").read_bytes()
    result = export_eks(hub, f"{hub.url}/tiny.gguf?token=hush", "--part=model")
    assert (result.returncode, "hush" in result.stdout + result.stderr) == (0, False)
    (fetcher,) = pod_of(list(yaml.safe_load_all(result.stdout))[1])[0]["initContainers"]
    assert "URL_QUERY" in [variable["name"] for variable in fetcher["env"]]
    hub.requests.clear()
    command = [part.replace("/models", str(tmp_path)) for part in fetcher["command"]]
    subprocess.run(command, env=os.environ | {"URL_QUERY": "token=hush"}, check=True)
    assert "token=hush" in str(hub.requests)


def test_a_file_on_this_machine_cannot_be_exported(hub, tmp_path):
    result = export_eks(hub, str(tmp_path / "tiny.gguf"))
    assert (result.returncode, result.stdout) == (2, "")
    assert "Name a URL" in result.stderr


def test_a_diff_leaves_out_secrets_and_what_the_server_adds():
    config = resource("v1", "ConfigMap", "a", "ns", data={"x": "1"})
    secret = resource("v1", "Secret", "key", "ns", data={"api_key": "hush"})
    live = [{**config, "metadata": {**config["metadata"], "uid": "7"}}]
    assert Part("p", ["ConfigMap", "Secret"], [config, secret]).diffs(live) == []
    (diff,) = Part("p", ["ConfigMap"], [config | {"data": {"x": "2"}}]).diffs(live)
    assert (diff["after_header"], diff["before"].replace("'1'", "'2'")) == ("k3s:ConfigMap/ns/a", diff["after"])
