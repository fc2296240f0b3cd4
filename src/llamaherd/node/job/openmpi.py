"""How Open MPI and its SSH are run: command lines, and the files in the job's home folder that they read."""

from __future__ import annotations

import os
import pwd

from llamaherd.node.service import USER

from .job import DAEMON_PORT, NAME, RANK_PORTS, SSH_PORT, Job, Places, Rank

# How long the hosts wait for each other to start.
GATHER_SECONDS = 120
_OWN_LIBRARIES = "LLAMAHERD_LIBRARY_PATH"
# mpirun sets these to the controller's folders, which need not be a node's.
_DAEMON = '#!/bin/sh\nunset PRTE_PREFIX PMIX_PREFIX LD_LIBRARY_PATH\nexec prted "$@"\n'


def mpirun(places: Places, job: Job) -> list[str]:
    settings = {
        "plm": "ssh",
        "plm_ssh_no_tree_spawn": "1",  # only the controller has the key
        "prte_launch_agent": "llamaherd-prted",  # each host has Open MPI in its own data folder
        "prte_hetero_nodes": "1",
    }
    argv = [f"{places.data_dir}/{job['mpi']}/bin/mpirun", "--leave-session-attached"]
    # llama.cpp inherits a rank's binding, and needs every core.
    argv += ["--bind-to", "none", "--map-by", "slot:OVERSUBSCRIBE"]
    argv += [word for name, value in settings.items() for word in ("--prtemca", name, value)]
    for number, rank in enumerate(job["ranks"]):
        program = [f"{rank['data_dir']}/{job['mpi']}/bin/python", "-I", str(Places(rank["data_dir"]).program)]
        argv += [*[":"] * bool(number), "--host", rank["address"], "-n", "1", "--wdir", "/", *program, "rank"]
    return argv


def environment(places: Places, job: Job) -> dict[str, str]:
    if not job["mpi"]:
        return {}
    home = places.home
    return {
        "HOME": str(home.path),
        "TZ": f":{places.zone_file}" if places.zone_file.exists() else "UTC",
        "TMPDIR": str(home.run_dir(NAME)),
        "PATH": f"{home.path}/bin:{places.data_dir}/{job['mpi']}/bin:/usr/bin:/bin",
        _OWN_LIBRARIES: os.environ.get("LD_LIBRARY_PATH", ""),
    }


def prepare_rank(own: Rank) -> None:
    """Plain TCP on the cluster's interface and guarded ports. Ranks only exchange a few messages per prompt."""
    settings = {
        "pml": "ob1",
        "btl": "self,tcp",
        "btl_tcp_if_include": own["interface"] or "",
        "btl_tcp_disable_family": "6",
        "btl_tcp_port_min_v4": str(RANK_PORTS.start),
        "btl_tcp_port_range_v4": str(len(RANK_PORTS)),
    }
    os.environ.update({f"OMPI_MCA_{name}": value for name, value in settings.items()})
    # mpirun points it at its own libraries, which llama.cpp and the GPU drivers must not load in place of the system's.
    os.environ["LD_LIBRARY_PATH"] = os.environ[_OWN_LIBRARIES]


def sshd(places: Places, job: Job) -> list[str]:
    variables = " ".join(f'"{name}={value}"' for name, value in environment(places, job).items())
    options = ["-f", f"{places.home.path}/sshd_config", "-o", f"SetEnv={variables}"]
    return [f"{places.data_dir}/{job['mpi']}/bin/sshd", "-i", "-e", *options]


def home_files(places: Places, own: Rank) -> dict[str, str]:
    """Settings that differ between hosts go in files, since mpirun passes its command line on to all of them."""
    home, user = places.home.path, pwd.getpwnam(USER)
    return {
        # The sandbox sees this in place of the host's, where the user has no shell and so cannot be logged in to.
        "passwd": f"{USER}:x:{user.pw_uid}:{user.pw_gid}::{home}:/bin/sh\n",
        "bin/llamaherd-prted": _DAEMON,
        ".prte/mca-params.conf": f"""prte_if_include = {own["interface"]}
oob_tcp_static_ipv4_ports = {DAEMON_PORT}
oob_tcp_disable_ipv6_family = 1
""",
        ".pmix/mca-params.conf": "ptl_base_if_include = lo\n",
        ".ssh/config": f"""Port {SSH_PORT}
BindAddress {own["address"]}
IdentityFile {home}/secrets/client_key
UserKnownHostsFile {home}/secrets/known_hosts
StrictHostKeyChecking yes
BatchMode yes
ConnectionAttempts {GATHER_SECONDS}
""",
        "sshd_config": f"""HostKey {home}/secrets/host_key
AuthorizedKeysFile {home}/secrets/authorized_keys
AuthenticationMethods publickey
DisableForwarding yes
ClientAliveInterval 10
""",
    }
