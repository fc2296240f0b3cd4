"""The real downloader and store, against a server on loopback."""

import hashlib
import json
import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support import tiny_models
from support.model_server import COMMIT, ModelServer

from llamaherd.errors import HerdError, Refusal
from llamaherd.models import catalog
from llamaherd.models.conversion import Converter, Machine
from llamaherd.models.downloads import Download
from llamaherd.models.fetcher import Fetcher
from llamaherd.models.gguf_types import ARCHITECTURES
from llamaherd.models.source import resolve
from llamaherd.node import seals
from llamaherd.remote import transfer
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

TOKEN = "hf_not_a_real_token"


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    return tiny_models.write(tmp_path_factory.mktemp("model") / "tiny.gguf").read_bytes()


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server


@pytest.fixture
def fetcher(tmp_path):
    host = Remote("controller", data_dir=str(tmp_path / "data"))
    converter = Converter([Machine(host, sys.executable, memory=2**30, threads=1)], engine_source=None)
    return Fetcher(Store(host, str(tmp_path / "the store")), sys.executable, converter, tmp_path, lambda text: None)


def fetch(fetcher, source):
    """Returns the content of the stored files."""
    fetcher.finish(fetcher.missing([source]))
    return [Path(fetcher.store.path(file.name)).read_bytes() for file in catalog.lookup(fetcher.store, source).files]


def stored_files(fetcher):
    return sorted(Path(fetcher.store.folder).rglob("*.gguf"))


def weights(**config):
    shapes = {"model.embed_tokens.weight": [1000, 256], "model.layers.0.mlp.up_proj.weight": [512, 256]}
    header = json.dumps({name: {"shape": shape} for name, shape in shapes.items()}).encode()
    config = {"model_type": "llama", "vocab_size": 1000, "hidden_size": 256, "num_hidden_layers": 1} | config
    return {"config.json": json.dumps(config).encode(), "model.safetensors": len(header).to_bytes(8, "little") + header}


def test_a_stored_model_needs_no_network(fetcher, server, content):
    server.add_repository("owner/repo", {"m-Q4_K_M.gguf": content})
    assert fetch(fetcher, "owner/repo") == [content]
    server.requests.clear()
    assert fetcher.missing(["owner/repo"]) == []
    assert server.requests == []
    assert not list(Path(fetcher.store.path("downloads")).iterdir())


def test_start_downloads_in_the_background_and_finish_does_not_repeat_it(fetcher, server, content):
    server.files["/my model.gguf"] = content
    source = f"{server.url}/my model.gguf"
    fetcher.start(fetcher.missing([source]))
    deadline = time.monotonic() + 60
    while not stored_files(fetcher) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert stored_files(fetcher)
    assert fetch(fetcher, source) == [content]
    assert server.download_offsets() == [0]


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_a_broken_download_is_taken_up_again(fetcher, server, content, supports_ranges):
    server.files["/m.gguf"], server.hang_up_after, server.supports_ranges = content, 100_000, supports_ranges
    assert fetch(fetcher, f"{server.url}/m.gguf") == [content]
    assert server.download_offsets() == [0, 100_000]


@pytest.mark.parametrize(("changed", "offset"), [(False, 5000), (True, 0)])
def test_a_later_run_resumes_unless_the_file_changed(fetcher, server, content, changed, offset):
    server.files["/m.gguf"], source = content, f"{server.url}/m.gguf"
    folder = Path(Download(fetcher.store, sys.executable, resolve(source, Path())).folder)
    folder.mkdir(parents=True)
    (folder / "model.gguf.part").write_bytes(content[:5000])
    if changed:
        server.files["/m.gguf"] = content[:-1] + b"!"
    assert fetch(fetcher, source) == [server.files["/m.gguf"]]
    assert server.download_offsets() == [offset]


def test_a_file_that_differs_from_the_hubs_checksum_is_never_stored(fetcher, server, content):
    server.add_repository("owner/repo", {"m.gguf": content})
    server.files[f"/owner/repo/resolve/{COMMIT}/m.gguf"] = content[:-1] + b"!"
    with pytest.raises(HerdError, match=f"controller: .* instead of {hashlib.sha256(content).hexdigest()}"):
        fetch(fetcher, "owner/repo")
    assert stored_files(fetcher) == []


def test_a_url_may_carry_its_checksum(fetcher, server, content):
    server.files["/m.gguf"] = content
    with pytest.raises(HerdError, match="was discarded"):
        fetch(fetcher, f"{server.url}/m.gguf#sha256={'0' * 64}")
    assert fetch(fetcher, f"{server.url}/m.gguf#sha256={hashlib.sha256(content).hexdigest()}") == [content]


def test_a_gated_repository_needs_the_token_which_follows_no_redirect_elsewhere(fetcher, server, content, monkeypatch):
    server.add_repository("owner/repo", {"m.gguf": content})
    server.token = TOKEN
    with ModelServer() as storage:
        storage.files["/blob"] = content
        server.redirects = {f"/owner/repo/resolve/{COMMIT}/m.gguf": "/moved", "/moved": f"{storage.url}/blob"}
        with monkeypatch.context() as patch:
            patch.setenv("HF_TOKEN", "hf_another")
            with pytest.raises(Refusal, match=r"401.*HF_TOKEN"):
                fetcher.missing(["owner/repo"])
        assert TOKEN not in repr(fetcher.missing(["owner/repo"]))
        assert fetch(fetcher, "owner/repo") == [content]
        assert fetch(fetcher, f"{storage.url}/blob") == [content]
    assert {headers["Authorization"] for __, headers in storage.requests} == {None}
    assert not any(TOKEN.encode() in file.read_bytes() for file in Path(fetcher.store.folder).rglob("*.*"))


def test_a_urls_query_stays_out_of_records_and_messages(fetcher, server, content):
    server.files["/m.gguf"] = content
    fetch(fetcher, f"{server.url}/m.gguf?key=secret")
    assert [stored.source for stored in catalog.stored_models(fetcher.store).values()] == [f"{server.url}/m.gguf"]
    with pytest.raises(Refusal, match=r"other\.gguf answered 404"):
        fetch(fetcher, f"{server.url}/other.gguf?key=secret")


@pytest.mark.parametrize("kind", ["hub", "url", "file"])
def test_a_split_model_is_stored_whole(fetcher, server, tmp_path, kind):
    tiny_models.write(tmp_path / "m-Q8_0.gguf", tensors_per_part=15)
    parts = sorted(tmp_path.glob("m-*.gguf"))
    server.add_repository("owner/repo", {f"Q8_0/{part.name}": part.read_bytes() for part in parts})
    url = f"{server.url}/owner/repo/resolve/{COMMIT}/Q8_0/{parts[0].name}"
    source = {"hub": "owner/repo:q8_0", "url": url, "file": parts[1].name}[kind]
    assert fetch(fetcher, source) == [part.read_bytes() for part in parts]
    assert [file.name for file in stored_files(fetcher)] == [f"model-0000{n}-of-00003.gguf" for n in (1, 2, 3)]


def test_a_missing_part_is_named(fetcher, tmp_path):
    first = tiny_models.write(tmp_path / "m.gguf", tensors_per_part=15)
    (tmp_path / "m-00002-of-00003.gguf").unlink()
    with pytest.raises(Refusal, match=r"no readable file .*m-00002-of-00003"):
        fetcher.missing([str(first)])


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("", "m-Q4_K_M.gguf"),
        (":q4_0", "m.Q4_0.gguf"),
        (":F16", "m-f16.gguf"),
        (":Q6_K", "m-Q6_K.gguf"),
        (":Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        (":m-Q6_K_L.gguf", "m-Q6_K_L.gguf"),
    ],
)
def test_the_quantization_picks_one_file(server, wanted, chosen):
    names = ["m-Q4_K_M", "m.Q4_0", "m-Q4_0_4_4", "m-f16", "m-BF16", "mtp-F16", "m-Q6_K", "m-Q6_K_L", "m-UD-Q4_K_XL"]
    server.add_repository("owner/repo", {f"{name}.gguf": b"x" for name in names})
    assert [file.location.rpartition("/")[2] for file in resolve(f"hf.co/owner/repo{wanted}", Path()).files] == [chosen]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("owner/ggufs:Q5_0", r"no files for Q5_0.*'a-Q8_0.gguf', 'b-Q8_0.gguf'"),
        ("owner/ggufs:Q8_0", "2 files for Q8_0"),
        ("owner/weights:IQ1_S", "cannot be made IQ1_S. Choose from Q2_K"),
        ("owner/dense", "layers after its pooling"),
        ("owner/empty", "neither a GGUF nor safetensors"),
        ("owner/absent", "404 for owner/absent"),
        ("llama3:8b", "no model source"),
        ("ftp://127.0.0.1/m.gguf", "no model source"),
        ("http://me:secret@127.0.0.1/m.gguf", r"^http://127.0.0.1/m.gguf has a login"),
        ("http://127.0.0.1:port/m.gguf", "no valid URL"),
        ("{url}/page#md5=1", "Write #sha256="),
        ("{url}/page", "is a web page"),
        ("./", "is a folder"),
        ("absent.gguf", "no readable file"),
    ],
)
def test_a_bad_source_is_refused_before_anything_changes(fetcher, server, source, message):
    server.add_repository("owner/ggufs", {"a-Q8_0.gguf": b"x", "b-Q8_0.gguf": b"x"})
    server.add_repository("owner/weights", weights())
    server.add_repository("owner/dense", weights() | {"2_Dense/config.json": b"{}"})
    server.add_repository("owner/empty", {"pytorch_model.bin": b"x"})
    server.files["/page"] = b"<!DOCTYPE html>"
    with pytest.raises(Refusal, match=message):
        fetcher.missing([source.format(url=server.url)])
    assert not Path(fetcher.store.folder).exists()


def test_a_disk_that_is_too_small_is_refused_beforehand(fetcher, tmp_path, content):
    (tmp_path / "huge.gguf").write_bytes(content)
    disk = os.statvfs(tmp_path)
    os.truncate(tmp_path / "huge.gguf", disk.f_blocks * disk.f_frsize)  # sparse
    with pytest.raises(Refusal, match=r"controller: storing huge.gguf needs .* GiB but .* free"):
        fetcher.missing(["huge.gguf"])


def test_a_changed_local_file_is_stored_again_and_one_older_copy_stays(fetcher, tmp_path):
    for seed in range(3):
        path = tiny_models.write(tmp_path / "it's $(mine).gguf", seed=seed)
        assert fetch(fetcher, path.name) == [path.read_bytes()]
        assert fetcher.missing([path.name]) == []
    assert len(stored_files(fetcher)) == 2
    path.unlink()
    assert fetcher.missing([path.name]) == []


def test_sources_with_the_same_content_share_files_until_both_are_forgotten(fetcher, tmp_path, content):
    for name in ("a.gguf", "b.gguf"):
        (tmp_path / name).write_bytes(content)
        fetch(fetcher, name)
    catalog.forget(fetcher.store, [catalog.source_key("a.gguf")])
    assert len(stored_files(fetcher)) == 1
    catalog.forget(fetcher.store, [catalog.source_key("b.gguf")])
    assert stored_files(fetcher) == []


def test_a_file_that_was_cut_short_in_the_store_is_fetched_again(fetcher, server, content):
    server.add_repository("owner/repo", {"m.gguf": content}, with_details=False)
    fetch(fetcher, "owner/repo")
    os.truncate(stored_files(fetcher)[0], 10)
    assert fetch(fetcher, "owner/repo") == [content]


def test_the_starter_is_converted_only_when_the_hub_refuses_the_gguf(server, content):
    server.add_repository("HuggingFaceTB/SmolLM2-360M-Instruct", weights())
    assert resolve("starter", Path()).convert_to == "Q8_0"
    server.add_repository("HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", {"smollm2-360m-instruct-q8_0.gguf": content})
    assert not resolve("starter", Path()).convert_to


def test_conversion_takes_no_code_and_no_path_out_of_its_folder(server):
    server.add_repository("owner/repo", weights() | {"modeling.py": b"x", "../up.json": b"x", "onnx/a.json": b"x"})
    assert [file.name for file in resolve("owner/repo", Path()).files] == ["config.json", "model.safetensors"]
    model = catalog.describe("owner/repo")
    assert (model.estimated, model.quantization, model.parameters) == (True, "Q4_K_M", 1512 * 256)


def test_conversion_goes_to_a_host_with_enough_memory_or_is_refused(fetcher, server):
    server.add_repository("owner/repo", weights(vocab_size=128_000, hidden_size=4096))
    with pytest.raises(Refusal, match=r"needs a host with .* GiB of memory.*controller has 1.0 GiB free"):
        fetcher.missing(["owner/repo"])
    tower = Machine(Remote("tower"), sys.executable, memory=2**35, threads=8)
    converter = replace(fetcher.converter, machines=[*fetcher.converter.machines, tower])
    assert converter.choose(catalog.describe("owner/repo"), 0) == tower
    with pytest.raises(Refusal, match=r"tower has .* GiB of disk for 1048\d+\.\d GiB"):
        converter.choose(catalog.describe("owner/repo"), 2**50)


def test_an_architecture_that_the_pinned_llama_cpp_lacks_is_refused(fetcher, tmp_path):
    tiny_models.write(tmp_path / "m.gguf", replace(tiny_models.dense(), architecture="flux"))
    with pytest.raises(Refusal, match=r"architecture 'flux'.*llama_cpp_source"):
        replace(fetcher, architectures=ARCHITECTURES).missing(["m.gguf"])
    assert fetcher.missing(["m.gguf"])  # another revision may know it


def test_a_refresh_fetches_only_changed_weights_and_spares_those_being_served(fetcher, server, content):
    server.add_repository("owner/repo", {"m.gguf": content})
    fetch(fetcher, "owner/repo")
    served = [catalog.lookup(fetcher.store, "owner/repo").folder]
    server.add_repository("owner/repo", {"renamed.gguf": content})
    assert fetcher.missing(["owner/repo"], refresh=True) == []
    for ending in (b"1", b"2"):
        server.add_repository("owner/repo", {"m.gguf": content[:-1] + ending})
        fetcher.finish(fetcher.missing(["owner/repo"], refresh=True), served)
    assert {file.read_bytes() for file in stored_files(fetcher)} == {content, content[:-1] + b"2"}


def left_behind(fetcher, name, hours):
    path = Path(fetcher.store.path(name))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x" * 2**22)
    script = path.with_name(".download.py")
    if path.name == "model.gguf.part":
        script.touch()
    for it in filter(Path.exists, (path, script, path.parent)):
        os.utime(it, (time.time() - 3600 * hours,) * 2)
    return path


def test_old_unfinished_work_is_pruned_but_nothing_of_the_users(fetcher):
    ours = ["downloads/0123456789ab/model.gguf.part", "models/0123456789abcdef/model.gguf.0123456789ab.part"]
    old = [left_behind(fetcher, name, hours=15 * 24) for name in (*ours, "downloads/ffffffffffff/film.part")]
    recent = left_behind(fetcher, "downloads/aaaaaaaaaaaa/model.gguf.part", hours=2)
    fetcher.start([])
    assert [path.exists() for path in (*old, recent)] == [False, False, True, True]


def test_unfinished_work_gives_way_to_a_model_that_needs_its_room(fetcher, tmp_path, content, monkeypatch):
    (tmp_path / "m.gguf").write_bytes(content)
    monkeypatch.setattr(transfer, "free_bytes", lambda *__: transfer.SPARE_DISK + len(content) - 2**21)
    running = left_behind(fetcher, "downloads/aaaaaaaaaaaa/model.gguf.part", hours=0)
    with pytest.raises(Refusal, match="needs"):
        fetcher.missing(["m.gguf"])
    idle = left_behind(fetcher, "downloads/bbbbbbbbbbbb/model.gguf.part", hours=2)
    fetcher.start(fetcher.missing(["m.gguf"]))
    assert (running.exists(), idle.exists()) == (True, False)


@pytest.mark.parametrize(("encoder", "kind"), [("vision", "vision"), ("audio", "chat")])
def test_a_repositorys_projector_for_images_comes_with_its_model(fetcher, server, tmp_path, content, encoder, kind):
    projector = tiny_models.write_projector(tmp_path / "p.gguf", encoder).read_bytes()
    server.add_repository("owner/repo", {"m.gguf": content, "mmproj-F32.gguf": b"x", "mmproj-f16.gguf": projector})
    assert fetch(fetcher, "owner/repo") == [content, projector][: 2 if kind == "vision" else 1]
    assert catalog.lookup(fetcher.store, "owner/repo").model.kind == kind


def paired(source, projector):
    return catalog.wanted_models([{"name": "m", "source": source, "projector": projector}])[0].source


def test_an_entry_may_name_its_projector(fetcher, server, tmp_path, content):
    server.files = {"/m.gguf": content, "/p.gguf": tiny_models.write_projector(tmp_path / "p.gguf").read_bytes()}
    source = paired(f"{server.url}/m.gguf?key=secret", f"{server.url}/p.gguf?key=secret")
    assert fetch(fetcher, source) == list(server.files.values())
    assert catalog.lookup(fetcher.store, source).source == f"{server.url}/m.gguf + {server.url}/p.gguf"
    with pytest.raises(Refusal, match="no image encoder"):
        fetcher.missing([paired(f"{server.url}/m.gguf", f"{server.url}/m.gguf")])
    with pytest.raises(Refusal, match="cannot be fetched together"):
        fetcher.missing([paired(f"{server.url}/m.gguf", "p.gguf")])


def test_an_embedding_model_is_foreseen_as_one_and_converted_with_more_bits(server):
    pooling = {"1_Pooling/config.json": b'{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}'}
    server.add_repository("owner/repo", weights(model_type="bert") | pooling)
    model = catalog.describe("owner/repo")
    assert (model.kind, model.pooling, model.quantization) == ("embedding", "cls", "Q8_0")


def overwrite_the_middle(file):
    with file.open("r+b") as opened:
        opened.seek(file.stat().st_size // 2)
        opened.write(b"\xff" * 4096)


@pytest.mark.parametrize("source", ["owner/repo", "m.gguf"])
def test_a_damaged_model_is_found_and_fetched_again(fetcher, server, tmp_path, content, source):
    server.add_repository("owner/repo", {"m.gguf": content})
    (tmp_path / "m.gguf").write_bytes(content)
    fetch(fetcher, source)
    (file,) = stored_files(fetcher)
    assert not seals.is_damaged(str(file))
    overwrite_the_middle(file)
    assert seals.is_damaged(str(file))
    assert [fetcher.store.path(it) for it in transfer.with_broken_seals(fetcher.store.host, fetcher.store.folder)] == [
        str(file)
    ]
    assert fetch(fetcher, source) == [content]
    assert f"{file}, the stored copy of {source}, is damaged" in fetcher.notices[0]
    assert not seals.is_damaged(str(file))
    assert not transfer.with_broken_seals(fetcher.store.host, fetcher.store.folder)


def test_a_damaged_model_whose_source_is_gone_is_refused(fetcher, tmp_path, content):
    (tmp_path / "m.gguf").write_bytes(content)
    fetch(fetcher, "m.gguf")
    (tmp_path / "m.gguf").unlink()
    overwrite_the_middle(*stored_files(fetcher))
    with pytest.raises(Refusal, match=r"is damaged\. It cannot be fetched again"):
        fetcher.missing(["m.gguf"])


def test_a_model_is_read_again_only_after_a_write_or_for_pull(fetcher, tmp_path, content):
    (tmp_path / "m.gguf").write_bytes(content)
    fetch(fetcher, "m.gguf")
    (file,), said = stored_files(fetcher), []
    fetcher = replace(fetcher, progress=said.append)

    def readings(**options):
        said.clear()
        assert fetcher.missing(["m.gguf"], **options) == []
        return len(said)

    assert (readings(), readings(distrust=True)) == (0, 1)
    assert Path(f"{file}.seal").read_text().split(" ", 1)[1] == f"{seals.stamp(str(file))}\n"
    Path(f"{file}.seal").unlink()  # as the first release stored it
    assert (readings(), readings()) == (1, 0)
