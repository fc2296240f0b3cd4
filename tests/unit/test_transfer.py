import hashlib
from pathlib import Path

import pytest
from support.planned import cluster_of

from llamaherd.errors import HerdError
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Records, Store, StoredFile
from llamaherd.remote.transfer import DiskFull, File, copy
from llamaherd.scheduler.cluster import Host
from llamaherd.scheduler.deployer import Deployer

CONTENT = bytes(range(256)) * 9000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").write_bytes(CONTENT)
    return File(Remote("controller"), str(tmp_path / "source"), len(CONTENT), SHA256)


@pytest.fixture
def target(tmp_path):
    (tmp_path / "it's $(here)").mkdir()
    return tmp_path / "it's $(here)" / "model.gguf"


@pytest.mark.parametrize("mounted", [False, True])
def test_a_copy_resumes_and_is_made_once(source, target, mounted):
    target.with_name(f"model.gguf.{SHA256[:12]}.part").write_bytes(CONTENT[:1000])
    with open(source.path, "r+b") as file:
        file.write(bytes(1000))  # so that only a resumed copy has the right checksum
    assert copy(source, Remote("node"), str(target), source.path if mounted else None)
    assert sorted(file.name for file in target.parent.iterdir()) == ["model.gguf", "model.gguf.seal"]
    assert target.read_bytes() == CONTENT
    assert not copy(source, Remote("node"), str(target))


def test_a_copy_that_was_damaged_later_is_made_again(source, target):
    copy(source, Remote("node"), str(target))
    target.write_bytes(CONTENT[::-1])
    assert copy(source, Remote("node"), str(target))
    assert target.read_bytes() == CONTENT


def test_a_damaged_copy_never_gets_the_final_name(source, target):
    with pytest.raises(HerdError, match=r"node: .* wrong checksum"):
        copy(File(source.host, source.path, source.size, "0" * 64), Remote("node"), str(target))
    assert not list(target.parent.iterdir())


def test_too_small_a_disk_is_found_out_first(source, target):
    with pytest.raises(DiskFull, match=r"needs .* GiB"):
        copy(File(source.host, source.path, 2**60, SHA256), Remote("node"), str(target))


@pytest.mark.parametrize("has_space", [True, False])
def test_a_head_copies_its_model_from_nfs_or_without_room_reads_it_there(tmp_path, has_space):
    (tmp_path / "mount/models/1").mkdir(parents=True)
    (tmp_path / "mount/models/1/model.gguf").write_bytes(b"weights")
    file = StoredFile("models/1/model.gguf", 7 if has_space else 2**60, hashlib.sha256(b"weights").hexdigest())
    cluster = cluster_of([])
    cluster.store, cluster.state = Store(Remote("controller"), "/nowhere"), Records(Remote("controller"), str(tmp_path))
    head = Host(Remote("head", data_dir=str(tmp_path / "data")), {}, {}, mount_dir=str(tmp_path / "mount"))
    (path,) = Deployer(cluster, {})._bring(head, [file], in_store=True)
    assert Path(path) == tmp_path / ("data/copies" if has_space else "mount") / file.name
    assert Path(path).read_bytes() == b"weights"
