import subprocess
import sys

import pytest
from support.one_machine import CHECKOUT

from llamaherd.cluster.preflight import inventory
from llamaherd.errors import Refusal
from llamaherd.settings import defaults

SHORTEST_BY_PREFIX = {name.partition("_")[0]: name for name in sorted(defaults(), key=len, reverse=True)}


def slips(name):
    """The name in capitals, with dashes, and with each letter left out, doubled, or swapped with the next."""
    yield from (name.upper(), name.replace("_", "-"))
    for index in range(len(name)):
        before, letter, after = name[:index], name[index], name[index + 1 :]
        yield from (before + after, before + 2 * letter + after, before + after[:1] + letter + after[1:])


@pytest.mark.parametrize("name", SHORTEST_BY_PREFIX.values())
def test_every_slip_in_a_name_is_refused_with_that_name(name):
    for slip in set(slips(name)) - set(defaults()):
        problems = list(inventory.name_problems([slip], defaults()))
        assert problems == [f"there is no variable {slip}. Did you mean {name}?"]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("gateway_host", "refused"),
        ("gateway_tls", "noted"),
        ("llama_backend", "refused"),
        ("inference_anything", "refused"),
        ("dashboard_type", "noted"),
        ("k3s_token", "noted"),
        ("gateway_ip", "noted"),
        ("ansible_port", "ignored"),
        ("nginx_port", "ignored"),
    ],
)
def test_a_name_that_another_role_may_use_is_not_refused(name, verdict):
    found = [len(list(check([name], defaults()))) for check in (inventory.name_problems, inventory.name_notices)]
    assert found == {"refused": [1, 0], "noted": [0, 1], "ignored": [0, 0]}[verdict]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gateway_port", 80800),
        ("gateway_queue", 0),
        ("gateway_max_request_mib", 4096),
        ("gateway_hostname", "https://llm.example.org"),
        ("gateway_tls_pem", "~/api.pem"),
        ("gateway_tls_pem", "/etc/api.pem\n"),
    ],
)
def test_a_value_that_the_gateway_cannot_use_is_refused(name, value):
    inventory.check_value("pi", name, defaults()[name])
    with pytest.raises(Refusal, match=name):
        inventory.check_value("pi", name, value)


def test_the_page_of_variables_is_current():
    page = subprocess.check_output([sys.executable, CHECKOUT / "scripts" / "document-variables"], text=True)
    assert (CHECKOUT / "docs" / "variables.md").read_text() == page, (
        "Run scripts/document-variables > docs/variables.md"
    )
