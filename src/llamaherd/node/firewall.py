"""Close a service's ports to all but its own group, in a table of its own that leaves the host's firewall alone."""

from __future__ import annotations

import subprocess

from .service import USER, Failure, Service


def guard(service: Service) -> None:
    """Load the rules or fail, in which case systemd does not start the service."""
    # The kernels of Jetson boards have iptables but no nf_tables.
    errors = [_run(["nft", "-f", "-"], nftables_rules(service))]
    if errors[0]:
        release(service)
        errors.append(_run(["iptables-restore", "--noflush"], iptables_rules(service)))
    if all(errors):
        raise Failure(f"the firewall rules for ports {_ports(service)} did not load: {'; '.join(errors)}")


def release(service: Service) -> None:
    if _run(["nft", "delete", "table", "inet", _table(service)]):
        for rule in (*_jumps(service, "-D"), f"-F {_table(service)}", f"-X {_table(service)}"):
            _run(["iptables", "-w", *rule.split()])


def nftables_rules(service: Service) -> str:
    table, ports = _table(service), _ports(service)
    # The other hosts admit this one by its address, so it is here that its other users must be kept out.
    strangers = "".join(
        f'    ip daddr {address} tcp dport {port} meta skuid != 0 meta skuid != "{USER}" drop\n'
        for address, port in (target.split(":") for target in service.get("group_ports", []))
    )
    return f"""
table inet {table}
delete table inet {table}
table inet {table} {{
  chain input {{
    type filter hook input priority -10; policy accept;
    tcp dport {{ {ports} }} ip saddr {{ {", ".join(service["admitted"])} }} accept
    tcp dport {{ {ports} }} drop
  }}
  chain output {{
    type filter hook output priority -10; policy accept;
{strangers}  }}
}}
"""


def iptables_rules(service: Service) -> str:
    chain = _table(service)
    admit = [f"-A {chain} -s {address} -j RETURN" for address in service["admitted"]]
    jumps = _jumps(service, "-I")
    return "\n".join(["*filter", f":{chain} - [0:0]", *admit, f"-A {chain} -j DROP", *jumps, "COMMIT", ""])


def _jumps(service: Service, operation: str) -> list[str]:
    return [f"{operation} INPUT -p tcp --dport {port} -j {_table(service)}" for port in service["guarded_ports"]]


def _table(service: Service) -> str:
    return f"llamaherd_{service['name'].rpartition('-')[2]}"


def _ports(service: Service) -> str:
    return ",".join(map(str, service["guarded_ports"]))


def _run(argv: list[str], rules: str = "") -> str:
    """The error, or nothing."""
    try:
        result = subprocess.run(argv, input=rules, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return f"{argv[0]} is not installed"
    return (result.stderr.strip() or f"{argv[0]} failed") if result.returncode else ""
