"""The one description of a job that every launcher starts from, and the keys that last only as long as it does."""

import secrets
from collections.abc import Sequence

from llamaherd.digest import digest
from llamaherd.node.job.job import SSH_PORT, Head, Job, Rank
from llamaherd.node.service import Service
from llamaherd.scheduler.applied import Services
from llamaherd.scheduler.cluster import Cluster, Host
from llamaherd.scheduler.replica import Replica

from .layout import throughput
from .task import Task

# From conda-forge, so that every system has the same versions. Debian's and Ubuntu's releases each have another.
MPI_PACKAGES = ("python=3.12", "openmpi=5.0.8", "libpmix=5.0.8", "mpi4py=4.1", "openssh>=10")


def describe_job(
    cluster: Cluster, task: Task, replicas: Sequence[Replica], services: Services, pauses: bool, window: str
) -> Job:
    nodes = [name for name in cluster.node_names if services[name]]
    ranks = [_rank(cluster.controller, []), *(_rank(cluster.hosts[name], services[name]) for name in nodes)]
    heads = [
        Head(
            name=" + ".join(share.id for share in replica.group.shares),
            rank=nodes.index(replica.group.head) + 1,
            service=next(it["name"] for it in services[replica.group.head] if it["port"] == replica.head_port),
            url=replica.url(cluster),
            slots=replica.group.slots,
            predicted_tps=throughput([replica.group]),
        )
        for replica in replicas
    ]
    mpi = "" if cluster.runtime == "process" else f"mpi/{digest(MPI_PACKAGES)}"
    return Job(
        host=cluster.controller.name,
        batch=task.batch,
        prompts=task.prompts,
        mpi=mpi,
        pauses_service=pauses,
        window=window,
        in_pods=False,
        ranks=ranks,
        heads=heads,
    )


def _rank(host: Host, services: Sequence[Service]) -> Rank:
    """Its heads use the job's own key, so that the job need not be able to read the service's."""
    data_dir = host.remote.data_dir
    moved = {f"{data_dir}/secrets/api_key": f"{data_dir}/job/secrets/api_key"}
    return Rank(
        host=host.name,
        address=host.address,
        interface=host.facts["interface"],
        data_dir=data_dir,
        services=[{**it, "argv": [moved.get(word, word) for word in it["argv"]]} for it in services],
    )


def job_secrets(job: Job) -> dict[str, dict[str, str]]:
    """Each host's secret files. Only the controller can log in, and it knows each node's host key beforehand."""
    controller, *nodes = job["ranks"]
    client_key, client_public = _key_pair()
    files = {controller["host"]: {"api_key": secrets.token_hex(24), "client_key": client_key, "known_hosts": ""}}
    for node in (node for node in nodes if node["host"] not in files):
        host_key, host_public = _key_pair()
        files[controller["host"]]["known_hosts"] += f"[{node['address']}]:{SSH_PORT} {host_public}\n"
        files[node["host"]] = {
            "api_key": secrets.token_hex(24),
            "host_key": host_key,
            "authorized_keys": f'restrict,from="{controller["address"]}" {client_public}\n',
        }
    return files


def _key_pair() -> tuple[str, str]:
    # Imported here, because a plugin must load with nothing but Ansible's Jinja and YAML.
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    key = Ed25519PrivateKey.generate()
    return (
        key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
    )
