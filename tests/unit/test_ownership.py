"""Data folders and stores that hold their user's files too."""

import json
import os
import pwd
from pathlib import Path

import pytest

from llamaherd.cluster import reset
from llamaherd.cluster.reset.departed import withdraw
from llamaherd.errors import Refusal
from llamaherd.models import catalog
from llamaherd.node import apply, report
from llamaherd.node.service import Home
from llamaherd.remote import lock, ownership, trusted_folders
from llamaherd.remote.host import Remote
from llamaherd.remote.ownership import COMPONENT_NAMES
from llamaherd.remote.store import Store

SHORT, LONG, RECORD = "0123456789ab", "0123456789abcdef", '{\n "format": 1\n}'
# As the first release wrote them.
OUR_STORE = {
    **dict.fromkeys([f"models/{LONG}.json", f"builds/cpu-{SHORT}.json", f"sources/{SHORT}.json"], RECORD),
    **dict.fromkeys([f"models/{LONG}/{name}.gguf" for name in ("model", "mmproj", "model-00001-of-00002")], "x"),
    **dict.fromkeys([f"downloads/{SHORT}/.download.py", f"downloads/{SHORT}/model.gguf.part", f"k3s/{LONG}/k3s"], "x"),
    **dict.fromkeys([f"builds/{name}-{SHORT}-{SHORT}.tar" for name in COMPONENT_NAMES], "x"),
    **dict.fromkeys([f"web-chat/{SHORT}.tar", f"sources/llama.cpp-{SHORT}.tar.gz"], "x"),
}
THEIR_STORE = [
    *("models/mine.gguf", "models/my-own-settings1.json", f"models/{LONG}/notes.txt", f"models/{'f' * 16}/weights.bin"),
    *("downloads/film.mkv", f"downloads/{'f' * 12}/film.mkv", "k3s/config.yaml", "sources/linux.tar.gz"),
    *("builds/game/data.pak", f"builds/game-{SHORT}.json", f"sources/{'f' * 12}.json"),
]
OUR_DATA = {
    **dict.fromkeys(["committed.json", "lock", "state/plan.json", "state/secrets.json", "power/record.json"], RECORD),
    **dict.fromkeys(["lease", "apply.lock", f"converter/installed-{SHORT}", "llama.cpp/work/lock"], ""),
    **dict.fromkeys(["bin/llamaherd-node", f"run/chat-head-{SHORT}/log", f"llama.cpp/{SHORT}/engine.json"], "x"),
    **dict.fromkeys([f"llama.cpp/parts/cpu-{SHORT}-{SHORT}/libggml-cpu.so", "llama.cpp/staged/libggml.so.0"], "x"),
    **dict.fromkeys(
        [f"llama.cpp/work/{name}" for name in ("quick.cmake", f"source-{SHORT}.tar.gz", f"{SHORT}/a")], "x"
    ),
    **dict.fromkeys([f"copies/models/{LONG}/model.gguf", f"copies/calibration-{SHORT}.gguf"], "x"),
    **dict.fromkeys([f"{name}/{SHORT}/file" for name in ("mpi", "web-chat", "conversions", "batches")], "x"),
    **dict.fromkeys(["gateway.cfg", "gateway.service"], "chroot /run/llamaherd-gateway"),
    **dict.fromkeys(["power/restore", "power/boot"], "# PCI WATTS PERSISTENCE_MODE"),
    f"services/chat-head-{SHORT}.json": "{}",
    "secrets/api_key": "lh-0123",
    "llama.cpp/cuda.log": "FAILED: /opt/ai/llama.cpp/work/a.o",
    "python/conda-meta/python.json": '{"extracted_package_dir": "/home/me/.cache/llamaherd/conda/packages/python"}',
    "job/run/job-ranks/log": "x",
}
THEIR_DATA = [
    *("llama.cpp/README.md", "llama.cpp/build/bin/llama", f"llama.cpp/{'f' * 12}/llama", "llama.cpp/parts/list.txt"),
    *("secrets/hf_token", "services/notes.json", "services/web.yml", "copies/thesis.pdf", "copies/models/mine.gguf"),
    *("bin/backup", "state/todo.json", "power/bill.pdf", "mpi/hostfile", "conversions/a.txt", "gateway.cfg.mine"),
]
IN_THE_WAY = [
    *("lock", "lease", "committed.json", "state/plan.json", "secrets/api_key", "gateway.cfg", "llama.cpp/server.log"),
    *("llama.cpp/current/a", "llama.cpp/work/a", "llama.cpp/staged/a", "run/a"),
]
ONLY_SOMETIMES_IN_THE_WAY = ["python/conda-meta/python.json", "converter/main.py", "job/cv.pdf", "power/restore"]


def fill(folder, files):
    for name, text in files.items() if isinstance(files, dict) else dict.fromkeys(files, "mine").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if not file.is_dir())


@pytest.fixture
def host(tmp_path):
    return Remote("tower", data_dir=str(tmp_path / "ai"))


def test_reset_leaves_nothing_of_ours(host, tmp_path):
    fill(tmp_path / "ai", OUR_DATA)
    (tmp_path / "ai/llama.cpp/current").symlink_to(SHORT)
    fill(tmp_path / "store", OUR_STORE)
    assert reset.empty_data_folder(host, with_batches=True, dry_run=True)
    assert len(files_in(tmp_path / "ai")) >= len(OUR_DATA)
    reset.empty_data_folder(host, with_batches=True, dry_run=False)
    reset.empty_store(host, str(tmp_path / "store"), dry_run=False)
    assert list(tmp_path.iterdir()) == []


def test_reset_leaves_all_of_the_users(host, tmp_path):
    theirs = THEIR_DATA + IN_THE_WAY + ONLY_SOMETIMES_IN_THE_WAY
    fill(tmp_path / "ai", theirs)
    assert reset.empty_data_folder(host, with_batches=True, dry_run=False) == []
    assert files_in(tmp_path / "ai") == sorted(theirs)


def test_reset_tells_the_two_apart_within_one_folder(host, tmp_path):
    for folder, files in (("ai", OUR_DATA), ("ai", THEIR_DATA), ("store", OUR_STORE), ("store", THEIR_STORE)):
        fill(tmp_path / folder, files)
    reset.empty_data_folder(host, with_batches=False, dry_run=False)
    reset.empty_store(host, str(tmp_path / "store"), dry_run=False)
    assert files_in(tmp_path / "ai") == sorted([*THEIR_DATA, f"batches/{SHORT}/file"])
    assert files_in(tmp_path / "store") == sorted(THEIR_STORE)


def test_a_run_neither_reads_nor_prunes_the_users_files(host, tmp_path):
    fill(tmp_path / "ai", THEIR_DATA)
    fill(tmp_path / "ai", [f"copies/models/{LONG}/model.gguf"])
    fill(tmp_path / "store", THEIR_STORE)
    ownership.refuse_strangers(host)
    assert report.status(Home(tmp_path / "ai"))["services"] == {}
    apply.drop_unused(Home(tmp_path / "ai"), keeps_key=False)
    assert files_in(tmp_path / "ai") == sorted(THEIR_DATA)
    assert catalog.stored_models(Store(host, str(tmp_path / "store"))) == {}


@pytest.mark.parametrize("name", IN_THE_WAY)
def test_a_users_file_under_a_name_that_we_need_is_refused(host, tmp_path, name):
    fill(tmp_path / "ai", [name])
    with pytest.raises(Refusal, match=f"tower: llamaherd needs {name.removesuffix('/a')} in .*/ai for itself"):
        ownership.refuse_strangers(host)


def test_the_lock_does_not_overwrite_a_users_file(host, tmp_path):
    fill(tmp_path / "ai", ["lock"])
    with pytest.raises(Refusal, match="needs lock"):
        lock.hold(host, os.getpid())
    assert (tmp_path / "ai/lock").read_text() == "mine"


@pytest.mark.parametrize("damage", ["", json.dumps({"format": 1, "services": []})[:20]])
def test_a_damaged_record_is_still_ours(host, tmp_path, damage):
    fill(tmp_path / "ai", {"committed.json": damage})
    assert ownership.ours(host, host.data_dir, *ownership.DATA) == ["committed.json"]


@pytest.mark.parametrize("name", ["ai", "ai/bin", "ai/llama.cpp", "disk", "disk/store", "disk/store/builds", "."])
def test_a_folder_that_anyone_may_write_to_is_refused(host, tmp_path, name):
    (tmp_path / name).mkdir(parents=True, exist_ok=True)
    trusted_folders.check(host, str(tmp_path / "disk/store"))
    (tmp_path / name).chmod(0o777)
    with pytest.raises(Refusal, match=f"writable by every user.*chmod go-w {tmp_path / name}`"):
        trusted_folders.check(host, str(tmp_path / "disk/store"))


def test_so_is_one_that_links_lead_through(host, tmp_path):
    for name in ("open", "safe"):
        (tmp_path / name).mkdir()
    (tmp_path / "ai").symlink_to("open/onward")
    (tmp_path / "open/onward").symlink_to(tmp_path / "safe")
    trusted_folders.check(host)
    (tmp_path / "open").chmod(0o777)
    with pytest.raises(Refusal, match="open is writable by every user"):
        trusted_folders.check(host)


def test_a_sticky_folder_may_be_a_parent_but_not_the_folder_itself(host, tmp_path):
    (tmp_path / "ai").mkdir()
    tmp_path.chmod(0o1777)
    trusted_folders.check(host)
    (tmp_path / "ai").chmod(0o1777)
    with pytest.raises(Refusal, match="ai is writable"):
        trusted_folders.check(host)


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a folder away.")
def test_another_owner_or_a_group_with_others_is_refused_but_the_login_user_is_not(host, tmp_path, monkeypatch):
    nobody, folder = pwd.getpwnam("nobody"), tmp_path / "ai"
    folder.mkdir()
    folder.chmod(0o775)
    trusted_folders.check(host)
    os.chown(folder, 0, nobody.pw_gid)
    with pytest.raises(Refusal, match="chmod g-w"):
        trusted_folders.check(host)
    folder.chmod(0o755)
    os.chown(folder, nobody.pw_uid, 0)
    with pytest.raises(Refusal, match="ai belongs to nobody"):
        trusted_folders.check(host)
    monkeypatch.setenv("SUDO_UID", str(nobody.pw_uid))
    trusted_folders.check(host)


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_deleted_host_loses_our_key_and_services_but_not_another_clusters(host, tmp_path, is_ours):
    peer, key = ("10.0.0.1", "lh-ours") if is_ours else ("10.0.0.11", "lh-theirs")
    fill(tmp_path / "ai", {"committed.json": json.dumps({"peers": [peer]}), "secrets/api_key": f"{key}\n"})
    host.write(host.node_program, f'#!/bin/sh\ntouch "{tmp_path}/$1"; echo true'.encode(), 0o755)
    assert withdraw(host, [{"probed": False, "address": "10.0.0.1"}], "lh-ours")
    assert ((tmp_path / "stop").exists(), (tmp_path / "ai/secrets/api_key").exists()) == (is_ours, not is_ours)


def test_a_host_that_was_only_renamed_is_left_alone(host, tmp_path):
    fill(tmp_path / "ai", {"secrets/api_key": "lh-ours\n"})
    machine = {"boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip()}
    assert not withdraw(host, [{"probed": True, "machine": machine, "hostname": os.uname().nodename}], "lh-ours")
    assert (tmp_path / "ai/secrets/api_key").exists()


def test_a_copy_in_use_stays_however_the_data_folder_is_spelt(tmp_path):
    kept = [f"copies/models/{LONG}/model.gguf", f"copies/models/{LONG}/model.gguf.seal"]
    fill(tmp_path, kept)
    fill(tmp_path, {"committed.json": json.dumps({"services": [{"files": [f"{tmp_path}//{kept[0]}"]}]})})
    apply.drop_unused(Home(tmp_path), keeps_key=True)
    assert files_in(tmp_path) == ["committed.json", *kept]
