"""A batch job as pods, beside the served model. Without the real k3s, the tests create the pods in Volcano's place."""

import signal

import pytest
from support import k3s_lab, volcano_stand_in
from support.jobs import Job, assert_each_answered_once, await_answers, await_line, faraway_clock, write_prompts
from support.serving import answer, eventually

from llamaherd.kubernetes.volcano_job import KIND

OURS = ("--namespace=llamaherd", "--selector=llamaherd/part=batch")
PROMPTS = 200


@pytest.fixture(scope="module")
def kubectl(lab, schemas, site):
    kubectl = k3s_lab.kubectl(lab)
    if k3s_lab.REAL_MIRROR:
        yield kubectl
        return
    deployment = volcano_stand_in.install(kubectl, schemas)
    file = lab.folder / "group_vars/all/volcano.yml"
    file.write_text("volcano_enabled: true\n")
    yield kubectl
    file.unlink()
    site("--tags=volcano")
    kubectl.delete([deployment])


@pytest.fixture
def job(lab, tmp_path):
    job = Job(lab, tmp_path)
    write_prompts(job.prompts, PROMPTS)
    return job


@pytest.fixture
def launch(job, kubectl):
    """Starts the command, and returns it with the Job that it made."""

    def launch(*options):
        earlier = [it["metadata"]["name"] for it in kubectl.get(KIND, *OURS)]
        process = job.start("--context=512", *options)

        def made():
            assert process.poll() is None, process.stderr.read()
            return [it for it in kubectl.get(KIND, *OURS) if it["metadata"]["name"] not in earlier]

        (made,) = eventually(made, 600)
        if not k3s_lab.REAL_MIRROR:
            volcano_stand_in.check_admission(made)
            kubectl.apply(volcano_stand_in.pods_of(made))
        return process, made

    return launch


def pod_phases(kubectl, made):
    pods = kubectl.get("pods", OURS[0], f"--selector=volcano.sh/job-name={made['metadata']['name']}")
    return [pod["status"]["phase"] for pod in pods]


def job_phase(kubectl):
    (made,) = kubectl.get(KIND, *OURS)
    return made["status"]["state"]["phase"]


def assert_nothing_is_left(lab):
    for host in lab.addresses:
        leftovers = "pgrep -x 'prterun|prted'; nft list ruleset 2> /dev/null | grep 18401"
        eventually(lambda host=host, leftovers=leftovers: not lab.output(host, leftovers))


def test_pods_wait_by_the_controllers_clock_and_end_with_their_unit(lab, job, kubectl, launch):
    with faraway_clock(lab, "controller") as clock:
        process, made = launch(f"--window={clock(60)}-{clock(120)}")
        assert "FAR)" in await_line(process, "answered, waiting").string
    assert pod_phases(kubectl, made) == ["Running"] * 3
    assert lab.exec("node1", "pgrep -xc llama").stdout == "1\n", "only the service's head should run"
    lab.remote("controller").run(["systemctl", "stop", "llamaherd@job-ranks"])
    assert "The job was killed" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)


def test_a_split_model_answers_in_pods_and_resumes_after_an_eviction(lab, job, kubectl, launch, look):
    process, made = launch()
    stored = await_answers(process)
    for host, name in (("controller", "prterun"), ("node1", "prted"), ("node2", "prted")):
        assert "kubepods" in lab.exec(host, f"cat /proc/$(pgrep -x {name})/cgroup").stdout
        assert "18401" in lab.exec(host, "nft list ruleset").stdout
    assert not lab.output("node1", "ls /proc/$(pgrep -x prted)/root/var/lib/llamaherd/secrets/")
    kubectl.run("delete", "pod", OURS[0], f"{made['metadata']['name']}-worker-2-0")
    assert "same command again" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)
    if k3s_lab.REAL_MIRROR:
        eventually(lambda: job_phase(kubectl) == "Terminated")

    process, made = launch()
    result = job.finish(process)
    assert_each_answered_once(job.output, PROMPTS)
    assert stored <= result["answered_earlier"] < PROMPTS
    assert [set(name.split(" + ")) for name in result["shares"]] == [{"node1/CPU", "node2/CPU"}]
    if k3s_lab.REAL_MIRROR:
        eventually(lambda: job_phase(kubectl) == "Completed")
    else:
        eventually(lambda: pod_phases(kubectl, made) == ["Succeeded"] * 3)
    assert_nothing_is_left(lab)
    assert "Paris" in answer(look())


def test_a_pod_does_not_run_without_its_hosts_firewall_rules(kubectl):
    (made,) = kubectl.get(KIND, *OURS)
    stray = {**volcano_stand_in.pods_of(made)[1], "metadata": {"name": "stray", "namespace": "llamaherd"}}
    kubectl.apply([stray])
    try:
        eventually(lambda: kubectl.get("pod", "stray", OURS[0])[0]["status"]["phase"] == "Failed")
        assert "does not guard the job's ports" in kubectl.run("logs", "stray", OURS[0])
    finally:
        kubectl.delete([stray, made])


def test_with_a_cordoned_node_the_job_runs_under_systemd_and_says_so(lab, job, kubectl):
    kubectl.run("cordon", "node2")
    try:
        process = job.start("--context=512")
        await_line(process, "not Volcano: on node2 .* cordoned")
        await_answers(process)
    finally:
        kubectl.run("uncordon", "node2")
    assert "llamaherd@job-ranks" in lab.exec("node2", "cat /proc/$(pgrep -x prted)/cgroup").stdout
    process.send_signal(signal.SIGINT)
    assert "The job was stopped" in job.finish(process, expect=1)
    assert_nothing_is_left(lab)
