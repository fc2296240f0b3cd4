"""The roles' templates, rendered by Jinja alone. The scenarios have Ansible render them."""

import base64
import json
import shlex

import jinja2
import yaml

from llamaherd.kubernetes.charts import node_selector
from llamaherd.kubernetes.config import FENCED_PORTS
from llamaherd.settings import ROLES

_JINJA = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
_JINJA.filters |= {
    "b64decode": lambda text: base64.b64decode(text).decode(),
    "llamaherd.cluster.node_selector": node_selector,
    "quote": lambda value: shlex.quote(str(value)),
    "to_json": json.dumps,
}


def render(role, template, **variables):
    """With those of the role's own variables that can be worked out from the given ones."""
    own = ROLES / role / "vars" / "main.yml"
    for name, value in yaml.safe_load(own.read_text()).items() if own.exists() else ():
        try:
            variables.setdefault(name, _JINJA.from_string(value).render(variables) if isinstance(value, str) else value)
        except jinja2.UndefinedError:
            continue
    return _JINJA.from_string((ROLES / role / "templates" / template).read_text()).render(variables)


def fence(has_nftables):
    plan = {"pod_network": "10.42.0.0/16", "fenced_ports": FENCED_PORTS}
    return render("k3s", "fence.sh.j2", __cluster_host={"kernel": {"nftables": has_nftables}}, __k3s_plan=plan)
