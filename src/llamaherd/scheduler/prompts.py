"""Prompts for measuring. Tuning and `bench` share none, so `bench` shows speed on text that nothing was tuned to."""

import base64
from typing import Any

from llamaherd.models.model import Kind

KINDS = ("prose", "code", "rewrite")

TUNING = {
    "prose": "Explain in a few paragraphs why the seasons change over the course of a year.",
    "code": "Write a Python function that merges two sorted lists into one sorted list, and show how to call it.",
    "rewrite": (
        "Correct the spelling in this text and repeat it in full:\n\nThe libary opens at nine on weekdays and at ten "
        "on Saturdays. Members may borow up to eight books for three weeks, and can renew them twice unless someone "
        "else is waiting. Lost books must be payed for at the front desk."
    ),
}

BENCH = (
    {
        "prose": "Describe how a small coastal town might change when a railway line reaches it for the first time.",
        "code": "Write a JavaScript class for a queue with enqueue, dequeue, peek and size methods.",
        "rewrite": (
            "Rewrite this text in the past tense, changing nothing else:\n\nEvery morning the baker lights the oven "
            "before dawn. She weighs the flour, folds the dough and sets it by the window to rise. When the first "
            "customers arrive, the shelves are full and the whole street smells of warm bread."
        ),
    },
    {
        "prose": "What should someone consider before adopting a large dog? Answer in detail.",
        "code": "Write a C function that counts the words in a string, with a main function that tests it.",
        "rewrite": (
            "Rename the variable t to total in this code and give the whole code back:\n\ndef invoice(items, tax):\n"
            "    t = 0\n    for item in items:\n        t += item.price * item.quantity\n    if t > 100:\n"
            "        t -= t * 0.05\n    t += t * tax\n    return round(t, 2)"
        ),
    },
    {
        "prose": "Tell the story of a lighthouse keeper who receives an unexpected letter.",
        "code": "Write SQL that creates tables for authors and books, and a query that counts each author's books.",
        "rewrite": (
            "Make this message more polite, keeping all of its facts:\n\nYour report is late again. I needed it on "
            "Monday for the budget meeting and it is now Thursday. Send me the sales figures for March and April by "
            "noon tomorrow, and tell me why the totals in the last version did not add up."
        ),
    },
)

_TOPICS = ("bees", "glaciers", "printing", "chess", "volcanoes", "bicycles", "tea", "radio", "deserts", "maps", "salt")

# Each has one obvious continuation, so a device that computes wrongly stands out from mere rounding.
AGREEMENT = ("One, two, three, four,", "The capital of France is", "def add(a, b):\n    return")

GREETING = "What is the capital of France?"

# A grey strip, in the PGM format. A model that cuts images into tiles needs few for this shape.
_IMAGE = "data:image/pgm;base64," + base64.b64encode(b"P5 256 32 255\n" + b"\x80" * 256 * 32).decode()


def trial(name: str, kind: Kind, tokens: int) -> tuple[str, dict[str, Any]]:
    """The path and body of a request that only a working model of this kind can answer."""
    if kind == "embedding":
        return "/v1/embeddings", {"model": name, "input": TUNING["prose"]}
    image = [{"type": "image_url", "image_url": {"url": _IMAGE}}, {"type": "text", "text": "Describe this image."}]
    messages = [{"role": "user", "content": image if kind == "vision" else TUNING["prose"]}]
    return "/v1/chat/completions", {"model": name, "messages": messages, "max_tokens": tokens, "temperature": 0}


def for_user(index: int) -> str:
    return f"Write paragraph {index + 1} of a book about {_TOPICS[index % len(_TOPICS)]}."
