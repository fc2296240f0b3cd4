from llamaherd.cli.options import Target


def down(target: Target) -> None:
    """Stop serving, also after a reboot. Builds, models and measurements stay."""
    from llamaherd.cli.output import say
    from llamaherd.cli.tunnel import close_every_tunnel

    outcome = target.runner.run("down")
    close_every_tunnel(target.folder)
    say("Stopped." if outcome.changed else "Nothing was running.")
