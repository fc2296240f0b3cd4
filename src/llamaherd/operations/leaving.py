"""Hosts that are away or have left, and returning hosts to how they were."""

import contextlib
from dataclasses import replace
from itertools import product

from llamaherd.batch.follow import refuse_during_job
from llamaherd.cluster import reset as removal
from llamaherd.cluster.api_key import stored_api_key
from llamaherd.cluster.play import Play, Result
from llamaherd.cluster.preflight.inventory import FOLDERS
from llamaherd.cluster.preflight.roster import ABSENT_RECORD, RECORD
from llamaherd.cluster.reset.departed import withdraw
from llamaherd.errors import HerdError, Refusal
from llamaherd.kubernetes.kubectl import Kubectl
from llamaherd.kubernetes.removal import remove_nodes
from llamaherd.remote import trusted_folders
from llamaherd.remote.connections import Connections
from llamaherd.remote.host import Become, Remote, Unreachable, in_parallel
from llamaherd.scheduler import reconciler


def roster(play: Play) -> Result:
    applied, departed = reconciler.applied_plan(play.state), play.cluster["departed"]
    note = {"absent": play.cluster["absent"]}
    is_outdated = applied.get("absent", {}) != note["absent"]  # only if this run has made no plan
    if is_outdated and not play.check_mode:
        refuse_during_job(play.remote(play.controller))  # which would go on using a paused node
        play.state.write(reconciler.RECORD, {**applied, **note})
    if not play.check_mode and play.state.read(ABSENT_RECORD) != note:
        play.state.write(ABSENT_RECORD, note)
    notices = _forget(play, departed) if departed and not play.check_mode else []
    return {"changed": is_outdated or bool(departed), "notices": notices}


def _forget(play: Play, departed: list[str]) -> list[str]:
    recorded = (play.state.read(RECORD) or {}).get("hosts", {})
    notices = [_withdraw(play, name, recorded[name]["login"]["user"]) for name in departed if name not in play.members]
    try:
        remove_nodes(Kubectl.of(play), departed, staying=play.cluster["hosts"])
    except HerdError as error:
        return [*notices, f"Kubernetes still lists {', '.join(departed)}; the next run tries again. {error}"]
    play.state.write(RECORD, {"hosts": play.cluster["hosts"]})
    return notices


def _withdraw(play: Play, name: str, user: str) -> str:
    gone = f"{name} is no longer in the inventory, so the cluster has forgotten it."
    rest = f"To remove all, list it again and run `llamaherd reset --limit {name}`."
    connections = Connections.load(play.cache_dir)
    # Its own variables have gone with it, and another host's password is not for it to see.
    become = play.remote(play.controller).become
    become = become if become and not become.password else Become.sudo()
    try:
        if not (login := connections and connections.last_login(name)):
            raise HerdError("this control machine has never reached it")
        host = Remote(name, *login, become=None if user == "root" else become)
        was_withdrawn = withdraw(host, play.cluster["hosts"].values(), stored_api_key(play.state) or "")
    except HerdError as error:
        return f"{gone} It may still run a model and hold the API key, as it was not reached ({error}). {rest}"
    return f"{gone} It runs nothing for this cluster now, and does not have its key. {rest}" if was_withdrawn else gone


def reset(play: Play, confirmed: bool = False, models: bool = False) -> Result:
    """Hosts that cannot be reached do not hold up the others."""
    play = replace(play, facts=None)
    is_whole, dry_run, failures, notices = play.controller in play.hosts, play.check_mode, [], []
    _check_reset(play, confirmed, is_whole)

    def undo(remote: Remote) -> list[str]:
        store_dir = play.store.folder if models and remote.name == play.controller else None
        try:
            trusted_folders.check(remote, store_dir)
            lines = removal.undo_system(remote, dry_run) if play.manages_hosts else []
            found = [line for line in lines if not line.startswith(removal.NOTICE)]
            notices.extend([f"{remote.name}: {it.removeprefix(removal.NOTICE)}" for it in lines if it not in found])
            found += removal.empty_store(remote, store_dir, dry_run) if store_dir else []
            return found + removal.empty_data_folder(remote, models, dry_run)
        except HerdError as error:
            failures.append(str(error))
            return []

    removed = dict(zip(play.hosts, in_parallel(undo, list(map(play.remote, play.hosts))), strict=True))
    if not is_whole and not dry_run:  # its agent may have registered once more
        remove_nodes(Kubectl.of(play), play.hosts)
    if failures:
        raise HerdError("\n".join([*failures, "The rest is done. Run this again when that is mended."]))
    return {"changed": any(removed.values()), "removed": removed, "notices": notices}


def _check_reset(play: Play, confirmed: bool, is_whole: bool) -> None:
    if not confirmed and not play.check_mode:
        raise Refusal("This removes llamaherd from the hosts. Confirm that with -e reset_confirm=true.")
    for name, host in product(FOLDERS, play.hosts):  # this refuses a system's own
        play.setting(name, host)
    if is_whole and play.hosts != play.members:
        raise Refusal(f"{play.controller} holds the cluster's state, so it can be reset only with all other hosts.")
    with contextlib.suppress(Unreachable):  # the nodes of a dead controller can be reset too
        play.hold_lock()
        refuse_during_job(play.remote(play.controller))
        members = {} if is_whole else (play.state.read(RECORD) or {}).get("hosts", {})
        if staying := ",".join(name for name in play.hosts if name in members):
            raise Refusal(f"The cluster still counts on {staying}. First run site.yml -e llamaherd_leave={staying}")
