import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support.one_machine import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]


def test_the_collection_and_the_package_agree():
    assert yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"] == PROJECT["version"]
    __, *requirements = (CHECKOUT / "meta" / "requirements.txt").read_text().splitlines()
    assert set(requirements) < set(PROJECT["dependencies"])


def test_every_package_that_is_imported_is_declared():
    sources = [*CHECKOUT.glob("plugins/**/*.py"), *CHECKOUT.glob("src/llamaherd/**/*.py")]
    nodes = [node for file in sources for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    # mpi4py comes with a job's own Open MPI.
    known = {*sys.stdlib_module_names, "llamaherd", "ansible_collections", "mpi4py"}
    imported = {name.partition(".")[0] for name in names} - known
    declared, providers = (
        {canonicalize_name(Requirement(it).name) for it in PROJECT["dependencies"]},
        packages_distributions(),
    )
    assert {name for name in imported if not declared & set(map(canonicalize_name, providers[name]))} == set()


def test_the_logic_imports_without_ansible():
    script = """
import importlib, pkgutil, sys
sys.modules["ansible"] = sys.modules["ansible_runner"] = sys.modules["ansible_collections"] = None
import llamaherd
names = [it.name for it in pkgutil.walk_packages(llamaherd.__path__, "llamaherd.")]
print(len([importlib.import_module(it) for it in names if not it.startswith(("llamaherd.cli", "llamaherd.__"))]))
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) > 100
