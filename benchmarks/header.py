"""How long reading a GGUF header takes with a vocabulary of 150,000 words and as many merges. The target is 0.3 s."""

import io
import struct
import sys
import timeit

from llamaherd.models.gguf import read_header

WORDS = 150_000
TARGET_SECONDS = 0.3


def text(value: str) -> bytes:
    return struct.pack("<Q", len(value)) + value.encode()


def main() -> int:
    words = struct.pack("<IIQ", 9, 8, WORDS) + b"".join(text(f"word{index}") for index in range(WORDS))
    content = b"GGUF" + struct.pack("<IQQ", 3, 0, 2) + text("tokens") + words + text("merges") + words
    seconds = min(timeit.repeat(lambda: read_header(io.BytesIO(content).read, len(content), "header"), number=1))
    print(f"{seconds:.3f} s")
    return int(seconds > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
