"""The examples are only read. Their hosts do not exist."""

import pytest
import yaml
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader

from ansible_collections.llamaherd.cluster.plugins.action.variables import typed
from llamaherd.cluster.preflight import inventory
from llamaherd.settings import COLLECTION, defaults

EXAMPLES = COLLECTION / "inventories"


@pytest.mark.parametrize("example", ["jetson", "mixed_gpus"])
def test_an_example_is_valid_and_its_hardware_file_has_its_nodes(example):
    parsed = InventoryManager(DataLoader(), [str(EXAMPLES / example)])
    groups = parsed.get_groups_dict()
    assert not list(inventory.group_problems(groups))

    files = [yaml.safe_load(file.read_bytes()) for file in (EXAMPLES / example).glob("*_vars/**/*.yml")]
    for variables in [*files, *(host.vars for host in parsed.get_hosts())]:
        assert not list(inventory.name_problems(variables, defaults()))
        for name in variables.keys() & defaults().keys():
            inventory.check_value(example, name, typed(name, variables[name]))

    hardware = yaml.safe_load((EXAMPLES / f"{example}.hardware.yml").read_bytes())
    assert [node["name"] for node in hardware["nodes"]] == groups["nodes"]
