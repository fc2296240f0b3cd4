"""Processes that die, freeze or lose their network. Nobody runs `up` afterwards."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from support.faults import DATA, REPLICAS, SPLIT, cut_off, ends_whole, engines, pids, streaming, switched_off
from support.serving import answer, client_for, eventually

NOTICE_SECONDS = 60


def problems(look):
    return " ".join(look()["problems"])


def gets_an_error(status):
    """The client's own timeout is another exception, so a hang fails this."""
    with client_for(status) as client, pytest.raises(openai.InternalServerError):
        client.with_options(timeout=NOTICE_SECONDS).completions.create(model="chat", prompt="Once", max_tokens=3000)
    return True


def worker_name(status):
    return next(it["name"] for it in status["services"] if it["role"] == "worker")


@pytest.fixture(scope="class")
def split(serve):
    serve(SPLIT)


@pytest.mark.usefixtures("split")
class TestSplit:
    @pytest.mark.parametrize("victim", [("node2", "worker"), ("node1", "head")])
    def test_a_killed_process_restarts_its_group(self, lab, recovered, victim):
        before = pids(recovered())
        lab.remote(victim[0]).shell(f"kill -KILL {before[victim]}")
        eventually(lambda: not set(pids(recovered()).values()) & set(before.values()))

    def test_a_frozen_worker_is_named_and_clients_get_errors(self, lab, look, recovered):
        status = recovered()
        lab.remote("node2").shell(f"kill -STOP {pids(status)['node2', 'worker']}")
        assert "node2: the worker of 'chat' is frozen" in problems(look)
        assert gets_an_error(status)
        recovered()

    def test_a_worker_that_is_cut_off_is_named_and_waiting_clients_get_errors_too(self, lab, look, recovered):
        status = recovered()
        with cut_off(lab, "node2"), ThreadPoolExecutor() as pool:
            assert all(pool.map(gets_an_error, [status] * 3))
            assert "the worker on node2" in problems(look)
        recovered()

    def test_clients_of_a_head_that_is_cut_off_get_errors(self, lab, recovered):
        status = recovered()
        with streaming(status) as stream, cut_off(lab, "node1"), ThreadPoolExecutor() as pool:
            reading = pool.submit(ends_whole, stream)
            assert reading.exception(NOTICE_SECONDS)
        recovered()

    def test_a_long_prompt_on_a_slow_worker_is_not_taken_for_a_fault(self, lab, recovered):
        status = recovered()
        unit = f"llamaherd@{worker_name(status)}"
        with client_for(status) as client, ThreadPoolExecutor() as pool:
            lab.remote("node2").shell(f"systemctl set-property --runtime {unit} CPUQuota=4%")
            try:
                reply = pool.submit(client.completions.create, model="chat", prompt="a river, " * 1200, max_tokens=1)
                time.sleep(NOTICE_SECONDS + 10)
                assert not reply.done(), reply.exception()
            finally:
                lab.remote("node2").shell(f"systemctl set-property --runtime {unit} CPUQuota=")
            assert reply.result().usage.prompt_tokens > 3000
        assert pids(recovered()) == pids(status)

    def test_a_head_refuses_a_worker_of_another_revision(self, lab, look, recovered):
        name = worker_name(recovered())
        file, restart = f"{DATA}/services/{name}.json", f"systemctl restart llamaherd@{name}"
        lab.remote("node2").shell(f"""sed -i.good 's/"revision": "/&other-/' {file}; {restart}""")
        try:
            eventually(lambda: re.search("node2 runs llama.cpp other-(.+) but the head runs \\1", problems(look)))
        finally:
            lab.remote("node2").shell(f"mv {file}.good {file}; {restart}")
        recovered()

    def test_a_workers_cache_outlasts_a_restart_but_not_a_load_that_was_cut_short(self, lab, recovered):
        def after_restart(mishap):
            before = pids(recovered())
            lab.remote("node2").shell(f"cd {folder}; {mishap}; kill -KILL {before['node2', 'worker']}")
            eventually(lambda: not set(pids(recovered()).values()) & set(before.values()))
            return lab.exec("node2", f"stat -c '%U %s %Y' {folder}/rpc/*").stdout.split()

        status = recovered()
        folder = f"{DATA}/run/{worker_name(status)}"
        share = next(it for it in status["models"][0]["groups"][0]["devices"] if it["node"] == "node2")
        owner, size, written = after_restart("touch -d @7 rpc/*")
        assert (owner, written) == ("llamaherd", "7")
        assert 0 < int(size) <= share["weights"]
        assert after_restart("rm rpc-whole; truncate -s 1M rpc/*")[1] == size

    def test_a_head_waits_for_a_worker_that_is_down(self, lab, look, recovered):
        status = recovered()
        with switched_off(lab, "node2"):
            lab.reboot("node1")
            eventually(lambda: "the head of 'chat' is waiting. for the worker on node2" in problems(look))
            assert not engines(lab, "node1")
            assert gets_an_error(status)
        assert recovered()["models"] == status["models"]
        assert "Paris" in answer(status)

    @pytest.mark.parametrize("order", [("node1", "node2", "controller"), ("controller", "node2", "node1")])
    def test_all_hosts_restart_and_the_head_needs_no_store(self, lab, recovered, order):
        status = recovered()
        head = next(it for it in status["services"] if it["role"] == "head")
        for host in order:
            lab.stop(host)
        for host in order:
            if host == order[-1] == "controller":
                health = f"curl -sf {head['address']}:{head['port']}/health"
                eventually(lambda: lab.exec("node1", health).returncode == 0)  # noqa: B023
            lab.start(host)
        recovered()


def test_with_replicas_only_the_requests_on_a_killed_head_fail(lab, serve, recovered):
    status = serve(REPLICAS)
    with streaming(status, "One", 600) as first, streaming(status, "Two", 600) as second, ThreadPoolExecutor() as pool:
        assert len({it.response.headers["x-llamaherd-replica"] for it in (first, second)}) == 2
        readers = [pool.submit(ends_whole, stream) for stream in (first, second)]
        lab.remote("node1").shell(f"kill -KILL {pids(status)['node1', 'head']}")
        assert "Paris" in answer(status)
        assert sorted(not it.exception() and it.result() for it in readers) == [False, True]
    assert pids(recovered())["node2", "head"] == pids(status)["node2", "head"]
