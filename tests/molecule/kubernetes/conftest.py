import json
import re
import subprocess

import pytest


@pytest.fixture
def play(lab, tmp_path):
    """Runs a role's task file after preflight, with changes laid over what that found."""

    def run(role, tasks_from, changes, *arguments, fails=False, **variables):
        changed = "{{ ansible_facts.llamaherd_cluster | combine(changes, recursive=true) }}"
        tasks = [
            {"import_role": {"name": "llamaherd.cluster.preflight"}},
            {"set_fact": {"cacheable": True, "llamaherd_cluster": changed}},
            {"import_role": {"name": f"llamaherd.cluster.{role}", "tasks_from": tasks_from}},
        ]
        header = {"hosts": "all", "gather_facts": False, "become": True, "vars": {"changes": changes, **variables}}
        (tmp_path / "play.yml").write_text(json.dumps([header | {"tasks": tasks}]))
        command = ["ansible-playbook", "-i", lab.folder, tmp_path / "play.yml", *arguments]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        return " ".join(re.sub(r"\x1b\[[\d;]*m", "", result.stdout + result.stderr).split())

    return run
