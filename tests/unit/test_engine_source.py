import functools
import hashlib
import http.server
import os
import subprocess
import tarfile
import threading

import pytest

from llamaherd.errors import HerdError
from llamaherd.llama_cpp import source
from llamaherd.llama_cpp.source import Source
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

SOURCES = ["CMakeLists.txt", "ggml/CMakeLists.txt", "models/ggml-vocab-llama.gguf"]


@pytest.fixture
def store(tmp_path):
    return Store(Remote("controller"), str(tmp_path / "store"))


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "my llama.cpp"
    for name in [*SOURCES, "models/70B.gguf", "docs/build.md"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


@pytest.fixture
def mirror(tmp_path, tree, monkeypatch):
    """A package index on loopback, with the tree nested as in the pinned release: its address and checksum."""
    archive = tmp_path / "www" / source.PINNED_PACKAGE / source.PINNED_FILE
    archive.parent.mkdir(parents=True)
    (tree / ".git").write_text("gitdir: ../../.git")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(tree / "CMakeLists.txt", "package/CMakeLists.txt")
        tar.add(tree, "package/vendor/llama.cpp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", url)
        yield f"{url}/{archive.parent.name}/{archive.name}", hashlib.sha256(archive.read_bytes()).hexdigest()
        server.shutdown()


def names(store, source):
    with tarfile.open(store.path(source.stored(store).name)) as archive:
        return sorted(archive.getnames())


def test_the_pinned_source_comes_from_pips_index_once(store, mirror, monkeypatch):
    monkeypatch.setattr(source, "PINNED_SHA256", mirror[1])
    assert names(store, Source()) == SOURCES
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert Source().stored(store).revision == source.PINNED_REVISION


def test_a_tampered_release_is_not_stored(store, mirror):
    with pytest.raises(HerdError, match=f"has SHA-256 {mirror[1]}"):
        Source().stored(store)
    assert not os.path.exists(store.folder)


def test_an_archive_and_a_folder_with_the_same_files_are_one_revision(store, tree, mirror):
    url, sha256 = mirror
    assert Source(url, sha256=sha256).stored(store).revision == Source(str(tree)).stored(store).revision


def test_a_failed_download_keeps_its_secrets(store, mirror):
    with pytest.raises(HerdError, match="404") as error:
        Source(mirror[0].replace("//", "//me:secret@") + "x?token=secret").stored(store)
    assert "secret" not in str(error.value)


def test_an_edit_to_a_folder_is_a_new_revision_but_a_build_in_it_is_not(store, tree):
    source = Source(str(tree))
    first = source.stored(store).revision
    (tree / "build").mkdir()
    (tree / "build" / "CMakeCache.txt").touch()
    assert source.revision(store) == first
    (tree / "CMakeLists.txt").write_text("edited")
    assert source.stored(store).revision != first


def test_a_git_ref(store, tree):
    git = ["git", "-C", tree, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], ["commit", "-m", "first"], ["tag", "b1"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    assert names(store, Source("b1", tree.as_uri())) == SOURCES
    with pytest.raises(HerdError, match="b2, which git could not fetch"):
        Source("b2", tree.as_uri()).stored(store)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent", "not on the control machine"),
        ("docs", "no ggml/CMakeLists.txt"),
        ("docs/build.md", "no folder or tar"),
    ],
)
def test_a_path_that_is_not_llama_cpp(store, tree, path, message):
    with pytest.raises(HerdError, match=message):
        Source(str(tree / path)).stored(store)
