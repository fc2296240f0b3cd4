"""`export eks`: manifests for a cluster that llamaherd does not manage."""

import re
from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from llamaherd.cli.options import Context, Json, Users

app = typer.Typer(help="Write manifests for a cluster elsewhere.", no_args_is_help=True)


class Part(StrEnum):
    pool = "pool"
    device_plugin = "device-plugin"
    model = "model"


@app.command()
def eks(
    model: Annotated[str, Argument(help="OWNER/REPO[:QUANT] with GGUF files on the hub, or a URL.")],
    cluster: Annotated[str, Option(help="The EKS cluster's name, as in Karpenter's role and tags.")] = "llamaherd",
    parts: Annotated[list[Part] | None, Option("--part", help="Only this part; may be repeated.")] = None,
    time_slices: Annotated[
        int | None, Option(min=1, max=1024, help="Pods per GPU. Default: 4, or 1 if the model needs several GPUs.")
    ] = None,
    image: Annotated[str, Option(help="llama.cpp's image.")] = "ghcr.io/ggml-org/llama.cpp:server-cuda",
    context: Context = None,
    users: Users = None,
    as_json: Json = False,
) -> None:
    """Print a Karpenter GPU pool sized for the model, the device plugin, and a Deployment that serves it."""
    from pathlib import Path

    import yaml

    from llamaherd.cli.models_file import entry_for
    from llamaherd.cli.output import note, print_json
    from llamaherd.errors import Refusal
    from llamaherd.kubernetes.eks import KEY_SECRET, QUERY_SECRET, Export
    from llamaherd.kubernetes.eks_instances import smallest_fit
    from llamaherd.models.catalog import wanted_models
    from llamaherd.models.source import inspect, resolve
    from llamaherd.scheduler.spec import request_for
    from llamaherd.settings import defaults

    if not re.fullmatch(r"[0-9A-Za-z][\w-]{0,99}", cluster, re.ASCII):
        raise Refusal(f"{cluster!r} is no EKS cluster's name. Use letters, digits, hyphens and underscores.")
    (wanted,) = wanted_models([entry_for(model, context=context, users=users)])
    origin = resolve(wanted.source, Path())
    if origin.is_local or origin.convert_to:
        raise Refusal("Pods on EKS download the model themselves. Name a URL, or a hub repository with GGUF files.")
    request = request_for(wanted, inspect(origin, wanted.source))
    instance, group = smallest_fit(request)
    slices = time_slices or (1 if instance.cards > 1 else defaults()["nvidia_device_plugin_time_slices"])
    if instance.cards > 1 and slices > 1:
        raise Refusal(f"The model needs {instance.cards} GPUs, and slices may all be of one. Leave out --time-slices.")
    export = Export(request, origin.files, instance, group)
    rendered = {
        Part.pool: export.pool(cluster),
        Part.device_plugin: export.plugin(slices, defaults()["nvidia_device_plugin_image"]),
        Part.model: export.model(image),
    }
    objects = [it for part in Part if not parts or part in parts for it in rendered[part]]
    if as_json:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(yaml.safe_dump_all(objects, explicit_start=True, sort_keys=False), end="")
    note(f"Sized for {instance.name} or larger, in the cluster {cluster}. The pod starts once it has its API key:")
    create = f"kubectl -n llamaherd create secret generic {KEY_SECRET} --from-file=api_key=/dev/stdin"
    note(f"  openssl rand -hex 24 | {create}")
    if export.has_query:
        note("It also needs what follows the ? of the URL, in a file:")
        note(f"  kubectl -n llamaherd create secret generic {QUERY_SECRET} --from-file=query=FILE")
