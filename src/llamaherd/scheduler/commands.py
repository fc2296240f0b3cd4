"""The one place where a plan becomes llama.cpp command lines."""

import posixpath
from collections.abc import Mapping, Sequence

from llamaherd.errors import Refusal
from llamaherd.models import projector
from llamaherd.planning.hardware import CPU
from llamaherd.planning.memory import CHECKPOINTS
from llamaherd.planning.plan import Group, Share
from llamaherd.planning.workload import LONGEST_GUESS

from .cluster import Host
from .replica import Replica

# Decoding reads every weight for every token, and with huge pages far less of that time goes to finding them.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# Looking up few tokens and drafting few keeps a wrong guess cheap even on a CPU.
_NGRAM = (
    "--spec-type",
    "ngram-simple",
    "--spec-ngram-simple-size-n",
    "4",
    "--spec-ngram-simple-size-m",
    str(LONGEST_GUESS),
)
# Flags that would open a door, or make llama.cpp differ from the plan. One that ends in a dash is a prefix.
_NOT_FOR_USERS = {
    "would undo a safe default": """
        --host --port --reuse-port --api-key --api-key-file --api-prefix --cors- --ssl- --path --media- --tools --tools-
        --allow-unauthenticated-tools --mcp- --agent -ag --connect --connect- --ui-mcp- --webui-mcp- --slot-save-path
        --props --no-slots --models- --log- -v --verbose -lv --verbosity --sleep-idle-seconds -lm
        --load-mode --video-ffmpeg-dir""",
    "is a preset that brings its own model and port": "--fim- --gpt-oss- --vision-gemma- --embd-gemma-",
    "would end llama.cpp at once": "-h --help --usage --version -cl --cache-list --completion-bash --list-devices",
    "is set from the entry's name, source, projector, draft, context, users or plan": """
        -m --model -mu --model-url -dr --docker-repo -hf -hfr -hff -hft -hfd -hfrd --hf- -md --model-draft
        --spec-draft-model --spec-draft-hf -a --alias -c --ctx-size -np --parallel --rpc -dev --device -ngl --gpu-layers
        --n-gpu-layers -sm --split-mode -ts --tensor-split -mg --main-gpu -fit --fit -t --threads -ub --ubatch-size
        -cram --cache-ram -ncmoe --n-cpu-moe -cmoe --cpu-moe -ot --override-tensor -ncffn --n-cpu-ffn -ctxcp
        --ctx-checkpoints --swa-checkpoints --swa-full -mmu --mmproj-url -mmdev --mmproj-device""",
}


def check_extra_args(name: str, arguments: Sequence[str]) -> None:
    for argument in arguments:
        flag = argument.partition("=")[0].replace("_", "-")
        for reason, flags in _NOT_FOR_USERS.items():
            if any(flag.startswith(it) if it.endswith("-") else flag == it for it in flags.split()):
                raise Refusal(f"The extra_args of {name!r} have {flag}, which {reason}. Remove it.")


def remote_shares(group: Group, node: str) -> list[Share]:
    return [share for share in group.shares if share.node == node and group.is_remote(share)]


def environment(replica: Replica, host: Host) -> dict[str, str]:
    return {**host.engine["env"], **({} if replica.group.split == "stock" else HUGE_PAGES)}


def worker_command(replica: Replica, host: Host) -> list[str]:
    shares = remote_shares(replica.group, host.name)
    return [
        f"{host.engine['dir']}/ggml-rpc-server",
        *("--host", host.address, "--port", str(replica.worker_ports[host.name])),
        *("--device", ",".join(share.device for share in shares), "--threads", str(shares[0].threads)),
        *["--cache"] * (host.name in replica.caching),
    ]


def head_command(replica: Replica, hosts: Mapping[str, Host], model: str, draft: str | None) -> list[str]:
    served, group, host = replica.served, replica.group, hosts[replica.group.head]
    speculation = {
        "none": (),
        "ngram": _NGRAM,
        "draft": ("--spec-type", "draft-simple", "-md", str(draft), "-ngld", "0"),
    }
    return [
        *(f"{host.engine['dir']}/llama", "serve", "--model", model),
        # llama.cpp reads a comma as the start of a second name.
        *("--alias", served.name.replace(",", " ")),
        *("--host", host.address, "--port", str(replica.head_port)),
        *("--api-key-file", f"{host.remote.data_dir}/secrets/api_key"),
        *("--cors-origins", "localhost", "--offline", "--metrics"),
        *("--verbosity", "4", "--no-log-timestamps"),  # the lowest level that shows where the layers went
        *("--ctx-size", str(served.context * group.slots), "--parallel", str(group.slots)),
        *("--ubatch-size", str(group.ubatch), "--batch-size", str(max(group.ubatch, 2048))),
        *("--threads", str(group.threads), "--threads-batch", str(group.prefill_threads)),
        *(
            "--flash-attn",
            "on",
            "--fit",
            "off",
            "--cache-ram",
            str(served.prompt_cache_mib),
            "--ctx-checkpoints",
            str(CHECKPOINTS),
        ),
        # A mapped file doubles the memory of repacked weights, and hangs its reader when NFS goes away.
        *("--load-mode", "none"),
        *_placement(replica, hosts),
        *speculation[group.speculation],
        *_for_kind(replica, model),
        *served.extra_args,
    ]


def _for_kind(replica: Replica, model: str) -> tuple[str, ...]:
    if replica.served.kind == "vision":
        file, device = posixpath.join(posixpath.dirname(model), projector.FILE), replica.group.projector_device
        return ("--mmproj", file, "--mmproj-device", "none" if device == CPU else device)
    # The web chat leaves out a model whose head has --no-ui.
    return ("--embeddings", "--no-ui") if replica.served.kind == "embedding" else ()


def device_names(replica: Replica) -> dict[Share, str]:
    """What the head calls each device that it offloads to, in the order of their layers."""
    group = replica.group
    behind_rpc = [share for node in replica.worker_ports for share in remote_shares(group, node)]
    return {
        share: f"RPC{behind_rpc.index(share)}" if share in behind_rpc else share.device
        for share in group.shares
        if share in behind_rpc or share.device != CPU
    }


def _placement(replica: Replica, hosts: Mapping[str, Host]) -> list[str]:
    group, names = replica.group, device_names(replica)
    servers = ",".join(f"{hosts[node].address}:{port}" for node, port in replica.worker_ports.items())
    # Naming every device makes llama.cpp stop if a worker is missing, where it would otherwise go on without it.
    arguments = [*(("--rpc", servers) if servers else ()), "--device", ",".join(names.values()) or "none"]
    if group.split == "stock":
        return [*arguments, "--gpu-layers", "all"]
    if group.split == "tensor":
        fractions = ",".join(f"{share.fraction:.4f}" for share in names)
        return [*arguments, "--gpu-layers", "all", "--split-mode", "tensor", "--tensor-split", fractions]
    arguments += ["--gpu-layers", str(sum(share.layers for share in names))]
    if len(names) > 1:
        arguments += ["--tensor-split", ",".join(str(share.layers) for share in names)]
    return arguments + (["--n-cpu-moe", str(group.host_expert_layers)] if group.host_expert_layers else [])
