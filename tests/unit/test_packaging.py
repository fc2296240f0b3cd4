import tomllib

import yaml
from support.one_machine import CHECKOUT

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]


def test_the_collection_and_the_package_agree():
    assert yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"] == PROJECT["version"]
    _, *requirements = (CHECKOUT / "meta" / "requirements.txt").read_text().splitlines()
    assert set(requirements) < set(PROJECT["dependencies"])
