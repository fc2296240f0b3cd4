"""The real hub, converter and quantizer. Installing the converter takes about a minute."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

from llamaherd.models import catalog
from llamaherd.models.conversion import Converter, Machine
from llamaherd.models.fetcher import Fetcher
from llamaherd.models.gguf_types import ARCHITECTURES
from llamaherd.remote.host import Remote
from llamaherd.remote.store import Store

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_known_architectures_are_those_of_the_pinned_source(source_archive):
    with tarfile.open(source_archive.path) as tree:
        table = tree.extractfile(next(it for it in tree if it.name.endswith("src/llama-arch.cpp"))).read().decode()
    assert set(re.findall(r'LLM_ARCH_\w+, +"(.+?)"', table)) - {"clip", "(unknown)"} == ARCHITECTURES


def test_a_node_converts_and_quantizes_what_a_small_controller_downloaded(engine, source_archive, tmp_path):
    controller = Remote("controller", data_dir=str(tmp_path / "controller"))
    node = Remote("node", data_dir=str(tmp_path / "node"))
    (tmp_path / "node/llama.cpp").mkdir(parents=True)
    (tmp_path / "node/llama.cpp/current").symlink_to(engine)
    store = Store(controller, str(tmp_path / "store"))
    machines = [Machine(controller, sys.executable, 2**28, threads=1), Machine(node, sys.executable, 2**31, threads=1)]
    converter = Converter(machines, lambda: source_archive)
    fetcher = Fetcher(store, sys.executable, converter, tmp_path, print)

    (missing,) = fetcher.missing([SOURCE])
    fetcher.finish([missing])

    stored = catalog.lookup(store, SOURCE)
    assert (stored.model.quantization, stored.model.estimated) == ("Q4_K_M", False)
    assert missing.model.parameters == stored.model.parameters
    assert 1 <= sum(missing.model.layer_bytes) / sum(stored.model.layer_bytes) < 1.1
    assert not Path(machines[1].scratch).exists()
    assert not Path(controller.data_dir).exists()
    argv = [f"{engine}/llama", "completion", "-m", store.path(stored.files[0].name), "-t", "1", "--temp", "0"]
    argv += ["-no-cnv", "-c", "256", "-n", "8", "-p", "The capital of France is"]
    assert "Paris" in subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
