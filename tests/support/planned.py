"""The services of a planned group, on hosts that exist only as facts."""

from types import SimpleNamespace

import yaml

from llamaherd.planning import hardware_file
from llamaherd.remote.host import Remote
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.replica import Allocator
from llamaherd.scheduler.services import services_of


def nodes_of(*nodes, **link):
    return hardware_file.parse(yaml.safe_dump({"nodes": list(nodes), "link": link}).encode(), "hardware.yml")


def cluster_of(nodes, listening=()):
    """The controller is 10.0.0.1, and the nodes follow in alphabetical order."""
    engine = {"dir": "/engine", "revision": "abc", "env": {}}
    facts = {"ports": listening, "disk": {"data_free": 2**40}}
    names = enumerate(["controller", *sorted(nodes)], 1)
    hosts = {name: Host(Remote(name), {**facts, "address": f"10.0.0.{number}"}, engine) for number, name in names}
    return SimpleNamespace(hosts=hosts, controller=hosts["controller"], progress=lambda *__: None)


def services_for(served, group, listening=(), applied=()):
    """By role and host."""
    cluster = cluster_of(group.nodes, listening)
    replica, paths = Allocator(cluster, applied).replica(served, group), [f"/{file.name}" for file in served.files]
    return {(it["role"], host): it for host, it in services_of(cluster, replica, paths, [])}


def value(service, flag):
    return service["argv"][service["argv"].index(flag) + 1]
