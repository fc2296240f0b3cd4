"""The text of the gateway's configuration and unit. Names reach them only as hexadecimal or as quoted JSON."""

import json
import mimetypes
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import jinja2

from llamaherd.digest import digest
from llamaherd.node.probe.facts import HostFacts
from llamaherd.node.records import Listener
from llamaherd.scheduler.applied import AppliedPlan, ReplicaRecord
from llamaherd.settings import ROLES
from llamaherd.units import MIB

from . import web_chat

_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every control machine
_HEADER_BYTES = 64 * 1024
_SPARE_CONNECTIONS = 512  # for idle clients, and so that a crowd is turned away at once


def configuration(
    plan: AppliedPlan,
    hosts: Mapping[str, HostFacts],
    settings: Mapping[str, Any],
    listener: Listener,
    data_dir: str,
    pages: Mapping[str, int],
) -> str:
    """`pages` has the size of each of the web chat's files."""
    models = [_model(name, entry["replicas"], hosts) for name, entry in plan.get("models", {}).items()]
    queue, max_request = settings["gateway_queue"], settings["gateway_max_request_mib"] * MIB
    return _render(
        "haproxy.cfg.j2",
        **listener,
        data_dir=data_dir,
        tls_pem=settings["gateway_tls_pem"],
        models=models,
        listing=[_listed(model["name"]) for model in models],
        targets=_scrape_targets(listener["url"], models),
        queue=queue,
        max_request=max_request,
        pages=[_page(path, data_dir) for path in pages],
        buffer=max([max_request, *pages.values()]) + _HEADER_BYTES,
        connections=_SPARE_CONNECTIONS + sum(queue + sum(it["slots"] for it in model["heads"]) for model in models),
    )


def unit(data_dir: str) -> str:
    return _render("llamaherd-gateway.service.j2", data_dir=data_dir)


def backend_name(model: str) -> str:
    """What the gateway's metrics call a model, in their label `proxy`."""
    return "-".join(["model", *re.findall("[a-z0-9]+", model.lower()[:32]), digest(model)])


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(quote=shlex.quote, to_json=json.dumps)
    return environment.from_string((ROLES / "gateway" / "templates" / template).read_text()).render(values)


def _model(name: str, replicas: list[ReplicaRecord], hosts: Mapping[str, HostFacts]) -> dict[str, Any]:
    def throughput(replica: ReplicaRecord) -> float:
        return replica["group"]["slots"] * replica["group"]["predicted"]["busy_tps"]

    heads = [
        {
            "name": f"head-{digest([replica['group']['head'], replica['head_port']])}",
            "node": replica["group"]["head"],
            "address": f"{hosts[replica['group']['head']]['address']}:{replica['head_port']}",
            "slots": replica["group"]["slots"],
            "weight": max(round(100 * throughput(replica) / max(map(throughput, replicas))), 1),
        }
        for replica in replicas
    ]
    escaped = None if name.isascii() else _escaped_pattern(name)
    return {"name": name, "backend": backend_name(name), "hex": _hex(name), "escaped": escaped, "heads": heads}


def _hex(text: str) -> str:
    return text.encode().hex().upper()


def _escaped_pattern(name: str) -> str:
    r"""Matches the name in hexadecimal, whichever characters a client wrote as \uXXXX, once \u has become \b."""

    def spellings(character: str) -> str:
        units = re.findall("....", character.encode("utf-16-be").hex())
        escaped = "".join(f"\b{unit}" for unit in units)
        return "|".join(dict.fromkeys(map(_hex, [character, escaped, escaped.upper()])))

    return "^" + "".join(f"(?:{spellings(character)})" for character in name) + "$"


def _listed(name: str) -> dict[str, Any]:
    """OpenAI's fields, and the status without which llama.cpp's web chat would offer to load the model."""
    return {"id": name, "object": "model", "created": 0, "owned_by": "llamaherd", "status": {"value": "loaded"}}


def _page(path: str, data_dir: str) -> dict[str, str]:
    return {
        "url": "/" + path.removesuffix("index.html"),
        "file": f"{web_chat.folder(data_dir)}/{path}",
        "type": _TYPES.guess_type(path)[0] or "application/octet-stream",
        "cache": "max-age=31536000,immutable" if "/immutable/" in path else "no-cache",
    }


def _scrape_targets(url: str, models: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The gateway and every head, as Prometheus's HTTP service discovery reads them."""
    heads = [
        {
            "__metrics_path__": f"/metrics/{it['name']}",
            "instance": it["name"],
            "model": model["name"],
            "node": it["node"],
        }
        for model in models
        for it in model["heads"]
    ]
    return [{"targets": [urlsplit(url).netloc], "labels": labels} for labels in [{"instance": "gateway"}, *heads]]
