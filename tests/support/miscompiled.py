"""A real CPU back end whose kernels for repacked weights are broken, as a bad compiler would leave them."""

import re
import subprocess

CRASH, DO_NOTHING = b"\x0f\x0b", b"\xc3"  # x86's ud2 and ret


def miscompile(library, code, kernels="gemm|gemv"):
    """gemm is for a batch, and gemv for one token. A library's code lies at the same offset in its file."""
    symbols = subprocess.run(["nm", "-D", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    addresses = re.findall(rf"^(\w+) T ggml_(?:{kernels})_", symbols, re.MULTILINE)
    assert addresses
    with open(library, "r+b") as file:
        for address in addresses:
            file.seek(int(address, 16))
            file.write(code)
