"""Our figures against the buffers that the real llama.cpp allocates, for each family of models."""

import re
import subprocess
from collections import Counter

import pytest
from support import tiny_models

from llamaherd.models.catalog import describe
from llamaherd.planning.memory import Footprint
from llamaherd.units import MIB

ROUNDING = 0.03  # the log gives hundredths of a MiB


def allocated_mib(engine, path, context, slots, ubatch):
    settings = f"-c {context * slots} -np {slots} -ub {ubatch} -fa on -fit off --load-mode none -dev none -t 1 -lv 4"
    argv = [f"{engine}/llama", "serve", "-m", path, "--host", "server.sock", "--no-warmup", *settings.split()]
    buffers, log = Counter(), ""
    with subprocess.Popen(argv, cwd=path.parent, stderr=subprocess.PIPE, text=True, errors="replace") as server:
        for line in server.stderr:
            log += line
            if "listening on" in line:
                server.kill()
    assert "listening on" in log, log
    for kind, size in re.findall(r"(\w+) buffer size = +([\d.]+) MiB", log):
        buffers[kind] += float(size)
    return buffers


@pytest.mark.parametrize(("context", "slots", "ubatch"), [(700, 1, 512), (8192, 4, 256)])
@pytest.mark.parametrize("family", tiny_models.FAMILIES + tiny_models.VARIANTS)
def test_weights_and_caches_are_exact_and_compute_buffers_are_covered(engine, tmp_path, family, context, slots, ubatch):
    path = tiny_models.write(tmp_path / "model.gguf", family())
    model = describe(str(path))
    footprint = Footprint.of(model, context, slots, ubatch)
    real = allocated_mib(engine, path, context, slots, ubatch)

    weights = sum(footprint.weights) + footprint.input * (not model.tied) + footprint.output
    assert weights / MIB == pytest.approx(real["model"], abs=ROUNDING)
    assert sum(footprint.cache) / MIB == pytest.approx(real["KV"] + real["RS"], abs=ROUNDING)
    assert real["compute"] - ROUNDING <= (footprint.compute + footprint.logits) / MIB <= 1.4 * real["compute"]
