"""`lab up` and `lab down`: a cluster of containers on this machine."""

import shlex
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="A cluster of containers on this machine, to try things on. Needs root.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(help="The lab's cluster folder.", show_default=False)]


class Profile(StrEnum):
    twins = "twins"
    mixed = "mixed"
    tight = "tight"


@app.command()
def up(
    folder: Folder,
    profile: Annotated[
        Profile,
        typer.Option(help="twins: two like nodes. mixed: and a slow third. tight: mixed, with little memory."),
    ] = Profile.mixed,
    warm: Annotated[bool, typer.Option("--warm", help="Start with the roles' system packages installed.")] = False,
    empty_store: Annotated[
        bool, typer.Option("--empty-store", help="Do not share builds and models with other labs.")
    ] = False,
    rtt_ms: Annotated[float, typer.Option(min=0, max=1000, help="Add this to the round trip between hosts.")] = 0,
) -> None:
    """Start a controller and its nodes, and write their cluster folder."""
    from llamaherd import lab

    spec = lab.profile(profile, lab.WARM if warm else lab.FRESH)
    hosts = lab.Lab(folder)
    hosts.up(replace(spec, link=lab.Link(rtt_ms=rtt_ms), shared_store=not empty_store))
    for name, address in hosts.addresses.items():
        typer.echo(f"{name:<12}{address}")
    typer.echo(f"The lab is up. Serve a model on it: llamaherd up starter -i {shlex.quote(str(folder))}")


@app.command()
def down(folder: Folder) -> None:
    """Remove a lab's hosts and network. Its folder stays."""
    from llamaherd.errors import Refusal
    from llamaherd.lab import Lab

    lab = Lab(folder)
    if not lab.down() and not lab.exists:
        raise Refusal(f"{lab.folder} is not a lab's folder. Name the one that was given to `lab up`.")
    typer.echo("The lab is down.")
