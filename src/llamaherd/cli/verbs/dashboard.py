import json
from typing import Annotated

from typer import Option

from llamaherd.cli.options import Json, Target


def dashboard(
    target: Target,
    minutes: Annotated[int, Option(min=10, max=1440, help="How long the token lasts.")] = 60,
    as_json: Json = False,
) -> None:
    """Open a tunnel to the Kubernetes dashboard, and print a token to log in with."""
    from llamaherd.cli.output import print_json, say
    from llamaherd.cli.tunnel import open_tunnel
    from llamaherd.remote.connections import Connections

    target.runner.run("dashboard", __login_minutes=minutes)
    file, connections = target.folder.cache / "dashboard.json", Connections.load(target.folder.cache)
    login = json.loads(file.read_text())
    file.unlink()
    assert connections
    server, address, port = connections.remote(login["server"]), login["address"], login["port"]
    if server.ssh:
        address, port = "127.0.0.1", open_tunnel(server, port, address, login["local_port"])
    url = f"{login['scheme']}://{address}:{port}/"
    if as_json:
        print_json({"url": url, "token": login["token"], "minutes": minutes})
    else:
        say(f"Open {url} and log in with this token, which lasts {minutes} minutes:\n\n{login['token']}")
