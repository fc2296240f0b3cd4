"""What `up` prints and the docs say, used as written."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from support.one_machine import CHECKOUT
from support.serving import QUESTION, answer, eventually

from llamaherd.node import web

NAME = 'Zoë\'s "chat" $HOME'


@pytest.fixture(scope="module")
def printed(llamaherd):
    result = llamaherd("up")
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def key(printed, look):
    return Path(look()["api_key_file"]).read_text()


def paste(printed, client):
    lines = re.search(rf"^# {client}.*?\n(.*?)(\n\n|\Z)", printed, re.MULTILINE | re.DOTALL)[1]
    return subprocess.run(["sh", "-ec", lines], capture_output=True, text=True, check=True).stdout


def test_the_lines_to_paste_work_and_do_not_show_the_key(printed, key):
    reply = json.loads(paste(printed, "curl"))
    assert reply["model"] == NAME
    assert paste(printed, "Python").split()[0] == reply["choices"][0]["message"]["content"].split()[0]
    assert key not in printed


def test_run_takes_piped_text_and_a_prompt(lab):
    command = [sys.executable, "-m", "llamaherd", "run", "-i", lab.folder, "What is the name of my dog?"]
    assert "Biscuit" in subprocess.check_output(command, input="My dog is called Biscuit.\n", text=True)


def test_the_web_chat_asks_for_the_key_and_then_answers(printed, key):
    url = re.search(r"Web chat.*: (\S+)", printed)[1]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        hosts = set()
        page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        page.goto(url)
        page.get_by_role("button", name="Enter API Key").click()
        page.get_by_label("API Key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Invalid API key")).to_be_visible()
        page.get_by_label("API Key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Hello there")).to_be_visible()
        page.get_by_role("textbox").last.fill(QUESTION[0]["content"])
        page.keyboard.press("Enter")
        expect(page.get_by_text("Paris").first).to_be_visible()
    assert hosts == {urlsplit(url).netloc}


def test_a_web_chat_that_cannot_be_built_keeps_no_model_from_being_served(lab, llamaherd, look):
    mirror = Path(lab.folder, "group_vars/all/mirror.yml")
    mirror.write_text(f"llama_cpp_conda_channel: {Path(lab.folder).resolve().as_uri()}/no-such-mirror")
    # Other labs share the store, so its build is hidden and not removed.
    lab.exec("controller", "rm -r /var/lib/llamaherd/web-chat; mount -t tmpfs -o mode=755 none /srv/llamaherd/web-chat")
    try:
        result = llamaherd("up")
    finally:
        lab.exec("controller", "umount /srv/llamaherd/web-chat")
        mirror.unlink()
    assert (result.returncode, "There is no web chat" in result.stderr, "Web chat" in result.stdout) == (0, True, False)
    assert "Paris" in answer(look())
    assert "Web chat" in llamaherd("up").stdout


def test_prometheus_scrapes_the_gateway_and_every_head_as_the_docs_say(lab, look, key):
    status = look()
    documented = re.search(r"^    scrape_configs:\n(    .*\n)+", (CHECKOUT / "docs/serving.md").read_text(), re.M)[0]
    configuration = textwrap.dedent(documented).replace("CONTROLLER", lab.addresses["controller"])
    install = "apt-get update -qq; apt-get install -qq --yes --no-install-recommends prometheus"
    write = f"echo {key} > llamaherd_key; echo {shlex.quote(configuration)} > prometheus.yml"
    check = "promtool check config prometheus.yml"
    lab.exec("monitor", f"set -e; {install}; cd /etc/prometheus; {write}; {check}; systemctl restart prometheus")

    def query(expression):
        reply = web.ask(f"http://{lab.addresses['monitor']}:9090/api/v1/query?query={quote(expression)}")
        return [series["metric"] for series in reply["data"]["result"]] if reply else []

    assert answer(status, "other")
    eventually(lambda: len(query("up == 1")) == 4)
    heads = sorted((it["model"], it["host"]) for it in status["services"] if it["role"] == "head")
    assert sorted((it["model"], it["node"]) for it in query("llamacpp:requests_processing")) == heads
    assert query('llamacpp:tokens_predicted_total{model="other"} > 0')
    assert query('haproxy_backend_current_queue{proxy=~"model-other-.*"}')
