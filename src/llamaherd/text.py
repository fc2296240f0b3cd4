"""Text as editors save it."""

import json


def decoded(content: bytes, errors: str = "strict") -> str:
    """UTF-8 or UTF-16, without any byte-order mark."""
    return content.decode(json.detect_encoding(content), errors)


def as_utf8(content: bytes) -> bytes:
    """The accents of an older encoding become U+FFFD, which does no harm in a comment."""
    return decoded(content, "replace").encode()
