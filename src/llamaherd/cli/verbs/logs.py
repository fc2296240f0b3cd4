import contextlib
from typing import Annotated

from typer import Argument, Option

from llamaherd.cli.options import Inventory, Json


def logs(
    hosts: Annotated[list[str] | None, Argument(help="Default: every host in the plan.")] = None,
    inventory: Inventory = None,
    lines: Annotated[int, Option("--lines", "-n", min=0, help="Lines from the end of each log.")] = 20,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing new lines.")] = False,
    as_json: Json = False,
) -> None:
    """Show the logs of heads and workers."""
    from llamaherd.choices import check_choice
    from llamaherd.cli.output import note, print_json, say
    from llamaherd.cli.view import View
    from llamaherd.cluster.folder import Folder
    from llamaherd.errors import HerdError, Refusal
    from llamaherd.remote.host import Remote, in_parallel

    if follow and as_json:
        raise Refusal("--json prints one document, so it cannot --follow.")
    view = View(Folder.find(inventory))
    for host in hosts or []:
        check_choice(host, view.connections.ssh, "The inventory has no host")
    hosts = hosts or list(dict.fromkeys(host for host, __ in view.services()))
    remotes = [view.connections.remote(host) for host in hosts]
    readers = {it.name: it.start([it.node_program, "logs", str(lines), *["--follow"] * follow]) for it in remotes}
    collected: dict[str, list[str]] = {host: [] for host in hosts}

    def read(remote: Remote) -> None:
        for raw in readers[remote.name].stdout or ():
            line = raw.decode(errors="replace").rstrip()
            say(f"{remote.name}: {line}") if follow else collected[remote.name].append(line)
        try:
            remote.finish(readers[remote.name])
        except HerdError as error:
            note(str(error), "red")

    with contextlib.suppress(KeyboardInterrupt):
        in_parallel(read, remotes)
    if as_json:
        print_json(collected)
    elif not follow:
        say("\n".join(f"{host}: {line}" for host in collected for line in collected[host]) or "There are no logs yet.")
