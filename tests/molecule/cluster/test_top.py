import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pexpect
from support.serving import QUESTION, client_for, eventually, json_of


def test_top_shows_the_speed_the_queue_and_who_holds_the_layers(llamaherd, look):
    def busy_sample():
        sample = json_of(llamaherd("top", "--json"))
        return sample["models"]["chat"]["tokens_per_s"] and sample

    with ThreadPoolExecutor() as pool, client_for(look()) as client:
        endless = {"model": "chat", "messages": QUESTION, "stream": True, "extra_body": {"ignore_eos": True}}
        with client.chat.completions.create(**endless):
            second = pool.submit(client.chat.completions.create, **endless)
            sample = eventually(busy_sample)
        second.result().close()
    assert {key: sample["models"]["chat"][key] for key in ("busy", "waiting")} == {"busy": 1, "waiting": 1}
    assert sum(bool(host["devices"]["CPU"]["holds"]) for host in sample["hosts"].values()) > 1
    assert all(words in " ".join(sample["limits"]) for words in ("up --users 2", "take turns"))


def test_the_live_view_notices_a_host_that_goes_and_comes_back(lab):
    def rename(old, new):
        lab.exec("node2", f"cd /var/lib/llamaherd/bin; mv {old} {new}; pkill -f 'llamaherd-node watch$'")

    arguments = ["-m", "llamaherd", "top", "-i", str(lab.folder)]
    with contextlib.closing(pexpect.spawn(sys.executable, arguments, dimensions=(30, 160), timeout=120)) as top:
        top.expect(r"node2 +CPU")
        rename("llamaherd-node", "aside")
        try:
            top.expect(r"node2 +[^C ]")
        finally:
            rename("aside", "llamaherd-node")
        top.expect(r"node2 +CPU")
        top.send("q")
        top.expect(pexpect.EOF)
    assert eventually(lambda: not lab.output("node1", "pgrep -f 'llamaherd-node watch$'"))
