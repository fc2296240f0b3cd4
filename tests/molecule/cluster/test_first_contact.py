"""`init` and preflight against real SSH servers that have never seen this user, in a lab of their own."""

import json
import subprocess
import sys

import pexpect
import pytest
import yaml

from llamaherd.lab import Lab
from llamaherd.lab.spec import Host, Spec

PASSWORDS = {"left": "it's {{ a }} $ecret", "right": "another one"}
LLAMAHERD = [sys.executable, "-m", "llamaherd"]


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """`left` and `right` want their passwords for SSH and sudo; `open` has sudo without one."""
    lab = Lab(tmp_path_factory.mktemp("first-contact"))
    members = [Host(name, sudo_password=password) for name, password in PASSWORDS.items()]
    try:
        lab.up(Spec([Host("open", ["controller"]), *members], shared_store=False))
        yield lab
    finally:
        lab.down()


class User:
    """Someone with a new key and an empty known_hosts, kept apart from the real ~/.ssh."""

    def __init__(self, home, lab):
        self.lab, self.folder, self.key = lab, home / "my cluster", home / "key"
        self.config, self.known_hosts = home / "ssh_config", home / "known_hosts"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        aliases = "".join(f"Host {name}\n  HostName {address}\n" for name, address in lab.addresses.items())
        self.config.write_text(
            f"User ops\nUserKnownHostsFile {self.known_hosts}\nHashKnownHosts yes\nIdentityAgent none\n"
            f"IdentitiesOnly yes\nIdentityFile {self.key}\n{aliases}"
        )
        self.init = ["init", str(self.folder), "--ssh-config", str(self.config)]
        self.doctor = ["doctor", "-i", str(self.folder)]

    def authorize(self, host):
        self.lab.exec(host, f"echo '{self.key.with_suffix('.pub').read_text()}' >> ~ops/.ssh/authorized_keys")

    def unattended(self, *arguments):
        return subprocess.run(
            [*LLAMAHERD, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def at_terminal(self, arguments, *dialogue):
        terminal = pexpect.spawn(LLAMAHERD[0], [*LLAMAHERD[1:], *arguments], encoding="utf-8", timeout=120)
        for question, answer in dialogue:
            terminal.expect(question)
            terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
        terminal.close()
        assert terminal.exitstatus == 0, terminal.before
        return terminal.before

    def written(self):
        return "".join(file.read_text() for file in self.folder.rglob("*") if file.is_file())


@pytest.fixture
def user(hosts, tmp_path, monkeypatch):
    # A connection that an earlier test left open would let this user in without a look at the host key.
    monkeypatch.setenv("ANSIBLE_SSH_ARGS", "-o ControlMaster=no -o ControlPath=none")
    return User(tmp_path, hosts)


def test_password_logins_become_key_logins_and_differing_sudo_passwords_go_into_a_vault(user):
    listed = user.lab.exec("left", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").stdout
    user.at_terminal(
        [*user.init, "left", f"ops@{user.lab.addresses['right']}:22", "--key", str(user.key)],
        (listed.split()[1].replace("+", r"\+") + ". Trust it", "y"),
        ("Password of ops@left", "wrong"),
        ("Password of ops@left", PASSWORDS["left"]),
        ("Trust it", "y"),
        ("Password of ops@", PASSWORDS["right"]),
        ("New Vault password", "vault"),
        ("Repeat", "vault"),
    )
    inventory = yaml.safe_load((user.folder / "hosts.yml").read_text())
    assert (list(inventory["controller"]["hosts"]), list(inventory["nodes"]["hosts"])) == (["left"], ["left", "right"])

    assert "Nothing would stop" in user.at_terminal(user.doctor, ("Vault password", "vault"))
    assert not any(password in user.written() for password in PASSWORDS.values())


def test_one_sudo_password_is_asked_for_at_each_run(user):
    user.authorize("left")
    user.authorize("open")
    arguments = [*user.init, "left", "--controller", "open", "--accept-host-keys"]
    user.at_terminal(arguments, ("sudo password of ops on left", PASSWORDS["left"]))

    report = user.at_terminal(user.doctor, ("sudo password", PASSWORDS["left"]))
    assert "open (controller)" in report
    assert "left (node)" in report
    assert PASSWORDS["left"] not in user.written()


def test_a_host_behind_a_jump_host(user):
    user.authorize("open")
    assert user.unattended("init", f"{user.folder}-jump", *user.init[2:], "open", "--accept-host-keys").returncode == 0
    user.config.write_text(f"{user.config.read_text()}Host left\n  ProxyJump open\n")
    assert "Wrote" in user.at_terminal([*user.init, "left", "--accept-host-keys"], ("Password", PASSWORDS["left"]))


def test_init_reports_every_host_at_once_and_writes_nothing(user):
    wrong_key = user.key.with_suffix(".pub").read_text()
    user.known_hosts.write_text(f"{user.lab.addresses['right']} {wrong_key}")

    result = user.unattended(*user.init, "left", "right", "open:2")
    assert result.returncode == 2
    assert "- left: its host key (ED25519 SHA256:" in result.stderr
    assert "- open:2: nothing listens" in result.stderr

    result = user.unattended(*user.init, "left", "right", "--accept-host-keys")
    assert result.returncode == 2
    assert "- left: ops needs a password there" in result.stderr
    assert "- right: its host key has changed" in result.stderr
    assert not user.folder.exists()


def test_preflight_reports_every_host_at_once(user):
    user.authorize("open")
    user.authorize("left")
    assert user.unattended(*user.init, "open", "left", "--accept-host-keys").returncode == 0
    (user.folder / "group_vars/all/settings.yml").write_text("llamaherd_store_dir: /mnt/ssd/models\n")
    common = f"ansible_ssh_common_args='-F {user.config}'"
    (user.folder / "more.ini").write_text(
        f"[nodes]\nright {common}\nclosed ansible_host=open ansible_port=2 {common}\n"
        f"stranger ansible_host=open ansible_user=nobody {common}\n"
    )

    result = user.unattended(*user.doctor, "--json")
    assert result.returncode == 2, result.stderr
    problems = dict(problem.split(": ", 1) for problem in json.loads(result.stdout)["problems"])
    assert "nothing is mounted at /mnt/ssd" in problems.pop("open")
    assert problems.pop("left").startswith("sudo needs a password")
    assert problems.pop("right").startswith("its host key is not known yet")
    assert problems.pop("closed").startswith("nothing listens on its SSH port")
    assert problems.pop("stranger").startswith("it refused the login")
    assert not problems
