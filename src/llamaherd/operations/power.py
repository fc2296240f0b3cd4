"""Which caps and modes each host should have. The probe has seen what they are."""

from dataclasses import asdict

from llamaherd.cluster.play import Play, Result
from llamaherd.cluster.power import decide
from llamaherd.cluster.preflight.findings import Findings, refusal_text
from llamaherd.errors import Refusal
from llamaherd.remote import ownership

_VARIABLES = ("power_gpu_watts", "power_gpu_watts_by_card", "power_jetson_mode", "llama_cpp_exclude_gpus")


def power_plan(play: Play) -> Result:
    hosts, problems, notices = {}, Findings(), Findings()
    for host in play.hosts:
        try:
            decision = decide(play.cluster["hosts"][host], *(play.setting(name, host) for name in _VARIABLES))
            notices.add(host, decision.notices)
            if decision.is_due and not play.manages_hosts:
                raise Refusal("power settings need root and systemd. Make a cluster with `llamaherd init`.")
            if decision.is_due or decision.wanted:
                ownership.refuse_strangers(play.remote(host), ownership.POWER)
                hosts[host] = asdict(decision)
        except Refusal as refusal:
            problems.add(host, [str(refusal).removeprefix(f"{host}: ")])
    if problems.lines():
        raise Refusal(refusal_text(problems.lines()))
    return {
        "hosts": hosts,
        "switches_mode": any(it["now"]["mode"] for it in hosts.values()),
        "notices": notices.lines(),
    }
