"""What OpenSSH cannot do without asking, done once with paramiko: trust a host key, and install the user's key."""

import logging
import shlex
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import paramiko

from llamaherd.cli.output import note
from llamaherd.errors import Refusal

from . import host_keys
from .destination import CONNECT_SECONDS, Destination
from .questions import Questions

_AUTHORIZE = """
umask 077; cd; mkdir -p .ssh; touch .ssh/authorized_keys; key=$1
grep -qxF "$key" .ssh/authorized_keys && exit
[ -z "$(tail -c 1 .ssh/authorized_keys)" ] || echo >> .ssh/authorized_keys
printf '%s\\n' "$key" >> .ssh/authorized_keys
"""

# Without a handler, paramiko's thread prints a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def trust_host_key(destination: Destination, questions: Questions) -> None:
    with _connection(destination, questions):
        pass


def install_key(destination: Destination, questions: Questions) -> str:
    """Log in with a password and authorize the user's key. Returns the password, which sudo may want too."""
    public_key, user = _public_key(destination), destination.setting("user")
    for password in questions.passwords(f"Password of {user}@{destination}"):
        # A connection for each try, since sshd drops one that waits two minutes for a login.
        with _connection(destination, questions) as transport:
            try:
                transport.auth_password(user, password)
            except paramiko.AuthenticationException:
                continue
            channel = transport.open_session(timeout=CONNECT_SECONDS)
            channel.settimeout(CONNECT_SECONDS)
            channel.set_combine_stderr(True)
            channel.exec_command(shlex.join(["sh", "-ec", _AUTHORIZE, "sh", public_key]))
            output = channel.makefile().read().decode(errors="replace").strip()
            if channel.recv_exit_status():
                raise Refusal(f"your key could not be added to ~/.ssh/authorized_keys ({output}).")
        note(f"{destination}: installed your key for {user}")
        return password
    if not questions.can_ask:
        raise Refusal(f"{user} needs a password there. Run init in a terminal, or install your key with ssh-copy-id.")
    raise Refusal(f"it rejected the password of {user}. If the user is another, write USER@{destination}.")


@contextmanager
def _connection(destination: Destination, questions: Questions) -> Iterator[paramiko.Transport]:
    """A connection whose host key has been checked; nothing is sent before that."""
    known = host_keys.known_keys(destination)
    try:
        with paramiko.Transport(_socket(destination)) as transport:
            if known:
                types = {kind for kind, __ in known}
                options = transport.get_security_options()
                options.key_types = sorted(options.key_types, key=lambda name: _key_type(name) not in types)
            transport.start_client(timeout=CONNECT_SECONDS)
            key = transport.get_remote_server_key()
            if not known:
                _accept(destination, key, questions)
            elif (key.get_name(), key.get_base64()) not in known:
                raise Refusal(
                    f"its host key has changed to {key.fingerprint}. See ssh-keygen -R if you reinstalled it."
                )
            yield transport
    except (OSError, EOFError, paramiko.SSHException) as error:
        raise Refusal(f"the SSH connection failed ({error}). Check that plain ssh reaches it.") from None


def _key_type(algorithm: str) -> str:
    return "ssh-rsa" if algorithm in ("rsa-sha2-256", "rsa-sha2-512") else algorithm


def _accept(destination: Destination, key: paramiko.PKey, questions: Questions) -> None:
    fingerprint = f"{key.algorithm_name} {key.fingerprint}"
    if not questions.trusts(f"{destination} is new. Its host key is {fingerprint}."):
        raise Refusal(f"its host key ({fingerprint}) is not trusted yet. If it is right, pass --accept-host-keys.")
    host_keys.remember(destination, key)


def _socket(destination: Destination) -> socket.socket | paramiko.ProxyCommand:
    host, port = destination.setting("hostname"), destination.setting("port")
    if jumps := destination.setting("proxyjump"):
        earlier, __, last = jumps.rpartition(",")
        options = [f"{flag}{value}" for flag, value in (("-F", destination.ssh_config), ("-J", earlier)) if value]
        return paramiko.ProxyCommand(shlex.join(["ssh", *options, "-W", f"[{host}]:{port}", f"ssh://{last}"]))
    if command := destination.setting("proxycommand"):
        for token, value in {"%h": host, "%p": port, "%r": destination.setting("user"), "%n": destination.host}.items():
            command = command.replace(token, value)
        return paramiko.ProxyCommand(shlex.join(["sh", "-c", command]))
    return socket.create_connection((host, int(port)), CONNECT_SECONDS)


def _public_key(destination: Destination) -> str:
    """The first key that ssh would offer. --key comes first among them."""
    for identity in destination.settings("identityfile"):
        public = Path(f"{identity}.pub").expanduser()
        if public.is_file():
            return public.read_text(encoding="utf-8-sig").strip()
        if destination.key:
            raise Refusal(f"{public} is missing. Make it with: ssh-keygen -y -f {identity} > {public}")
    with closing(paramiko.Agent()) as agent:
        for key in agent.get_keys():
            return f"{key.get_name()} {key.get_base64()}"
    raise Refusal("it needs a password, and you have no SSH key to install. Make one with: ssh-keygen -t ed25519")
