"""The AMX kernels as the role configures them, compiled for a Xeon whatever this machine is."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
from support.build_nodes import node

from llamaherd.llama_cpp import recipes

OBJECT = "ggml/src/CMakeFiles/ggml-cpu.dir/ggml-cpu/amx/mmq.cpp.o"
SIZES = {"BYTE": 1, "WORD": 2, "DWORD": 4, "QWORD": 8, "XMMWORD": 16, "YMMWORD": 32, "ZMMWORD": 64}
# The palette, then the bytes per row and the rows of eight tiles. All else in the 64 bytes is zero.
NEEDED = {0, *range(16, 32, 2), *range(48, 56)}


def filled_bytes(listing):
    """The offsets in the tile configuration at which something other than zeros is stored before it is loaded."""
    before, register, start = re.search(r"(?s)(.*?)ldtilecfg \[(\w+)([-+]0x\w+)?\]", listing).groups()
    filled, zeros = set(), {"0x0"}
    for line in before.splitlines()[-40:]:
        store = re.search(rf"mov\w* +(\w+) PTR \[{register}([-+]0x\w+)?\],(\w+)", line)
        if store and re.sub("^[xyz]mm", "mm", store[3]) not in zeros:
            first = int(store[2] or "0", 16) - int(start or "0", 16)
            filled.update(range(first, first + SIZES[store[1]]))
        elif written := re.search(r"\t(\w+) +[xyz](mm\d+),", line):
            (zeros.add if "xor" in written[1] else zeros.discard)(written[2])
    return filled


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AMX is x86's.")
def test_the_whole_tile_configuration_is_filled(source_archive, tmp_path):
    subprocess.run(["tar", "-xzf", source_archive.path, "-C", tmp_path, "--exclude=*.gguf"], check=True)
    xeon = node(flags=["avx2", "amx_tile"], cmake_options={"cpu": {"GGML_NATIVE": "OFF"}})
    (cpu,) = (it for it in recipes.components(xeon, "r1") if it.name == "cpu")
    options = cpu.options | {
        "CMAKE_CXX_FLAGS": f"{cpu.options['CMAKE_CXX_FLAGS']} -march=sapphirerapids",
        "CMAKE_PROJECT_llama.cpp_INCLUDE": Path(recipes.__file__).with_name("flags.cmake"),
    }
    configure = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja"]
    subprocess.run([*configure, *(f"-D{name}={value}" for name, value in options.items())], check=True)
    subprocess.run(["ninja", "-C", tmp_path / "build", OBJECT], check=True)
    disassemble = ["objdump", "-d", "-Mintel", "--no-show-raw-insn", tmp_path / "build" / OBJECT]
    assert filled_bytes(subprocess.run(disassemble, capture_output=True, text=True, check=True).stdout) >= NEEDED
