"""What ansible-doc shows agrees with the code. `scripts/test sanity` checks the documentation's own form."""

import inspect
import runpy
from importlib import import_module

import pytest
import yaml
from support.one_machine import CHECKOUT

from llamaherd.kubernetes.charts import await_running
from llamaherd.operations.serving import Serving

PLUGINS = CHECKOUT / "plugins"
FILTERS = import_module("ansible_collections.llamaherd.cluster.plugins.filter.formats").FilterModule().filters()
ACTIONS = sorted(file.stem for file in PLUGINS.glob("action/*.py"))


def documentation(name):
    return yaml.safe_load(runpy.run_path(str(PLUGINS / "modules" / f"{name}.py"))["DOCUMENTATION"])


def parameters(function):
    """Those after the first, which is the play, self or kubectl."""
    return list(inspect.signature(function).parameters.values())[1:]


def handed_on(name):
    """The functions that get an operation's **arguments."""
    if name == "inference":
        return [getattr(Serving, choice) for choice in documentation(name)["options"]["operation"]["choices"]]
    return {"k3s_wait": [await_running]}[name]


def default_of(parameter):
    return None if parameter.default is parameter.empty else parameter.default


def test_every_action_and_filter_is_documented_and_nothing_else_is():
    assert sorted(file.stem for file in PLUGINS.glob("modules/*.py")) == ACTIONS
    assert sorted(file.stem for file in PLUGINS.glob("filter/*.yml")) == sorted(FILTERS)


def test_every_role_is_documented():
    for role in (CHECKOUT / "roles").iterdir():
        main = yaml.safe_load((role / "meta" / "argument_specs.yml").read_text())["argument_specs"]["main"]
        assert main["short_description"], role.name


@pytest.mark.parametrize("name", ACTIONS)
def test_a_modules_options_are_its_operations_parameters(name):
    action = import_module(f"ansible_collections.llamaherd.cluster.plugins.action.{name}").ActionModule
    expected = {}
    for parameter in parameters(action.operation) if name != "variables" else []:
        if parameter.kind is parameter.VAR_KEYWORD:
            expected |= {it.name: (False, default_of(it)) for to in handed_on(name) for it in parameters(to)}
        else:
            expected[parameter.name] = (parameter.default is parameter.empty, default_of(parameter))
    options = documentation(name).get("options", {})
    assert {key: (it.get("required", False), it.get("default")) for key, it in options.items()} == expected


@pytest.mark.parametrize("name", FILTERS)
def test_a_filters_options_are_its_parameters(name):
    documented = yaml.safe_load((PLUGINS / "filter" / f"{name}.yml").read_text())["DOCUMENTATION"]
    names = [it.name for it in parameters(FILTERS[name])]
    assert (list(documented["options"]), documented.get("positional", "")) == (["_input", *names], ", ".join(names))
