"""The generated configuration in a real HAProxy on loopback, with stand-ins for the heads."""

import contextlib
import json
import re
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from llamaherd.gateway import files, publishing
from llamaherd.node import web
from llamaherd.settings import defaults

KEY = "secret"
ODD = 'it\'s {{ 7 * 7 }} %h $HOME "a\\b, c" # }'
NAMES = ["chat", "Chat", ODD, "café", "cafÉ", "通义 🦙/it's"]


class Head(BaseHTTPRequestHandler):
    """Says who it is and what it was asked. A POST waits while the server's `free` is clear."""

    def do_GET(self):
        body = json.dumps({"model": self.server.model, "path": self.path, "headers": dict(self.headers)}).encode()
        self.send_response(200 if self.server.is_healthy else 503)
        self.send_header("Content-Length", str(len(body)))
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.free.wait()
        self.do_GET()

    def log_message(self, *__):
        pass


class Gateway:
    def __init__(self, folder, stack, names):
        self.heads = [stack.enter_context(self._head(name)) for name in names]
        with socket.create_server(("127.0.0.1", 0)) as free:
            settings = {**defaults(), "gateway_port": free.getsockname()[1], "gateway_queue": 3}
        plan = {"models": {name: {"replicas": []} for name in names}}
        for head in self.heads:
            group = {"head": "tower", "slots": 1, "predicted": {"busy_tps": 1}}
            plan["models"][head.model]["replicas"].append({"group": group, "head_port": head.server_port})
        host, data_dir = {"address": "127.0.0.1", "public": False}, folder / "it's $HOME's données #1"
        (data_dir / "secrets").mkdir(parents=True)
        (data_dir / "secrets" / "api_key").write_text(f"{KEY}\n")
        listener = publishing.listener("tower", host, settings)
        text = files.configuration(plan, {"tower": host}, settings, listener, str(data_dir), {})
        # Without root there is no changing user or root folder.
        (folder / "gateway.cfg").write_text(re.sub(r"(?m)^  (user|group|chroot|unix-bind) .*", "", text))
        self.process = stack.enter_context(
            subprocess.Popen(["/usr/sbin/haproxy", "-W", "-f", "gateway.cfg"], cwd=folder)
        )
        stack.callback(self.process.terminate)
        self.url = listener["url"]
        self.wait_until(lambda: web.asks_for_key(f"{self.url}/v1/models"))

    @contextlib.contextmanager
    def _head(self, name):
        with ThreadingHTTPServer(("127.0.0.1", 0), Head) as head:
            head.model, head.is_healthy, head.free = name, True, threading.Event()
            head.free.set()
            threading.Thread(target=head.serve_forever, args=(0.01,)).start()
            try:
                yield head
            finally:
                head.free.set()
                head.shutdown()

    def ask(self, path, body=None, key=KEY, **headers):
        """The status and the text of the answer; status 0 if the connection was cut."""
        request = urllib.request.Request(self.url + path, body, {"Authorization": f"Bearer {key}", **headers})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except ConnectionError:
            return 0, ""

    def chat(self, model="chat"):
        return self.ask("/v1/chat/completions", json.dumps({"model": model}).encode())[0]

    def wait_for_queue(self, length):
        waiting = rf'_current_queue{{proxy="{files.backend_name("chat")}".*}} (\d+)'
        self.wait_until(lambda: sum(map(int, re.findall(waiting, self.ask("/metrics")[1]))) == length)

    def wait_until(self, look):
        deadline = time.monotonic() + 60
        while not look():
            assert self.process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Gateway(tmp_path_factory.mktemp("gateway"), stack, NAMES)


@pytest.fixture
def busy(tmp_path):
    """One head that does not answer, with one request on it and a full queue; and those four requests."""
    with ThreadPoolExecutor(4) as pool, contextlib.ExitStack() as stack:
        one = Gateway(tmp_path, stack, ["chat"])
        one.heads[0].free.clear()
        requests = [pool.submit(one.chat) for __ in range(4)]
        one.wait_for_queue(3)
        yield one, requests


SPELLINGS = {
    "UTF-8": lambda body: json.dumps(body, ensure_ascii=False),
    "escaped": json.dumps,
    "escaped as by .NET": lambda body: re.sub(
        r"(?<=\\u)....", lambda digits: digits[0].upper(), json.dumps(body).replace("'", "\\u0027")
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", NAMES)
def test_a_request_reaches_its_model_however_the_name_is_spelt(many, name, spelling):
    body = {"messages": [{"role": "user", "content": "你好"}], "metadata": {"model": "café"}, "model": name}
    status, text = many.ask("/v1/chat/completions", SPELLINGS[spelling](body).encode())
    assert (status, json.loads(text).get("model")) == (200, name)


@pytest.mark.parametrize("name", ["cafe", "café ", "通义", ""])
def test_a_similar_name_is_unknown(many, name):
    assert many.chat(name) == 404


def test_names_are_listed_as_they_were_given(many):
    assert [model["id"] for model in json.loads(many.ask("/v1/models")[1])["data"]] == NAMES
    assert [json.loads(many.ask(f"/props?model={quote(name)}")[1])["model"] for name in NAMES] == NAMES


def test_every_scrape_target_needs_the_key_and_leads_to_its_own_metrics(many):
    own, *heads = (target["labels"] for target in json.loads(many.ask("/metrics/targets")[1]))
    assert (own["instance"], "haproxy_frontend_current_sessions" in many.ask("/metrics")[1]) == ("gateway", True)
    paths = [head["__metrics_path__"] for head in heads]
    answers = [json.loads(many.ask(path)[1]) for path in paths]
    assert [(answer["model"], answer["path"]) for answer in answers] == [(name, "/metrics") for name in NAMES]
    assert {many.ask(path, key="wrong")[0] for path in ["/metrics", "/metrics/targets", "/props", *paths]} == {401}


@pytest.mark.parametrize("path", ["/slots?model=chat", "/metrics/other", "/metrics/../slots", "/health"])
def test_a_heads_other_paths_stay_closed(many, path):
    assert many.ask(path)[0] == 404


def test_a_head_is_never_told_to_outlast_its_client(many):
    __, text = many.ask("/v1/chat/completions", b'{"model": "chat"}', **{"X-Conversation-Id": "7", "X-Other": "8"})
    assert {"x-conversation-id", "x-other"} & set(map(str.lower, json.loads(text)["headers"])) == {"x-other"}


def test_a_full_queue_turns_requests_away_but_not_a_scrape(busy):
    one, requests = busy
    assert one.chat() == 429
    path = json.loads(one.ask("/metrics/targets")[1])[1]["labels"]["__metrics_path__"]
    assert one.ask(path)[0] == 200
    one.heads[0].free.set()
    assert [request.result() for request in requests] == [200] * 4


def test_nobody_goes_on_waiting_when_the_last_head_is_down(busy):
    one, requests = busy
    one.heads[0].is_healthy = False
    running, *waiting = sorted(request.result() for request in requests)
    assert (running in (0, 502, 503), waiting, one.chat()) == (True, [503] * 3, 503)
    one.heads[0].free.set()
    one.heads[0].is_healthy = True
    one.wait_until(lambda: one.chat() == 200)


def test_the_one_healthy_replica_of_many_gets_every_request(tmp_path):
    with contextlib.ExitStack() as stack:
        crowded = Gateway(tmp_path, stack, ["chat"] * 20)
        for head in crowded.heads[:-1]:
            head.is_healthy = False
        crowded.wait_until(lambda: {crowded.chat() for __ in range(20)} == {200})


def test_a_folders_name_stays_text_in_the_unit():
    assert '-f "/srv/50%% of $$HOME \\"é\\"/gateway.cfg"\n' in files.unit('/srv/50% of $HOME "é"')
