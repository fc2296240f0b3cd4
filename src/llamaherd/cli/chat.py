"""Talk to a served model."""

import contextlib
import json
import sys
import urllib.error
from collections.abc import Callable
from typing import Any

from llamaherd.errors import HerdError
from llamaherd.node import web

from .output import note, printable

_PATIENCE_SECONDS = 3600
_NEARLY_FULL = 0.75  # of the context; the rest is room for the next answer
_QUOTES = '"""'
_HELP = (
    f"Ctrl-C stops an answer. {_QUOTES} opens and closes several lines. /clear starts afresh; /bye or Ctrl-D leaves."
)


class NotServing(HerdError):
    """Nothing has been answered yet, so bringing the cluster up may help."""


class TooLong(HerdError):
    """The messages do not fit the model's context."""


class Chat:
    def __init__(
        self, endpoint: Callable[[], str | None], key: str, model: str, context: int, temperature: float | None
    ) -> None:
        """`endpoint` is asked before each request, since a tunnel or a head may have gone while the user typed."""
        self.endpoint, self.key, self.model, self.context = endpoint, key, model, context
        self.sampling = {} if temperature is None else {"temperature": temperature}
        self.turns: list[tuple[str, str]] = []

    def answer(self, prompt: str) -> None:
        """Stream the answer to standard output. As much as was shown stays in the conversation."""
        response, text = self._begin(prompt), ""
        event: dict[str, Any] = {}
        try:
            with response, contextlib.suppress(*web.ERRORS):
                for event in web.events(response):
                    text += _show(event)
        finally:
            self.turns += [(prompt, text)] if text else []
            print(flush=True)
        if "timings" not in event:
            raise HerdError(f"The answer broke off: {event.get('error', {}).get('message', 'the connection ended.')}")
        self._sum_up(event["timings"], event["choices"][0]["finish_reason"])

    def converse(self) -> None:
        import readline  # noqa: F401  (gives input() its line editing and history)

        note(f"{self.model}. {_HELP}", "dim")
        while True:
            try:
                prompt = _typed()
                if prompt == "/bye":
                    return
                if prompt == "/clear":
                    self.turns = []
                elif prompt in ("/?", "/help"):
                    note(_HELP, "dim")
                elif prompt:
                    self.answer(prompt)
            except EOFError:
                print()
                return
            except KeyboardInterrupt:
                print()
            except HerdError as error:
                note(str(error), "red")

    def _begin(self, prompt: str) -> Any:
        """Send the prompt after as much of the conversation as fits. One that is too long by itself costs nothing."""
        turns = self.turns
        while True:
            try:
                response = self._send(turns, prompt)
            except TooLong:
                if not turns:
                    raise
                turns = turns[(len(turns) + 1) // 2 :]
            else:
                self._keep(turns)
                return response

    def _send(self, turns: list[tuple[str, str]], prompt: str) -> Any:
        texts = [*(text for turn in turns for text in turn), prompt]
        messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
        body = {"model": self.model, "messages": messages, "stream": True, **self.sampling}
        if not (endpoint := self.endpoint()):
            raise NotServing(f"{self.model} is not being served.")
        try:
            return web.send(f"{endpoint}/chat/completions", body, self.key, _PATIENCE_SECONDS)
        except urllib.error.HTTPError as refusal:
            error = json.load(refusal)["error"]
            if error["type"] == "exceed_context_size_error":
                raise TooLong(
                    f"The prompt has {error['n_prompt_tokens']} tokens, and {self.model} is served with a context of "
                    f"{error['n_ctx']}. Shorten it, or serve more with `llamaherd up --context N`."
                ) from None
            raise (NotServing if refusal.code == 503 else HerdError)(f"{self.model}: {error['message']}") from None
        except web.ERRORS as error:
            raise NotServing(f"{endpoint} does not answer: {error}") from None

    def _sum_up(self, timings: dict[str, Any], ending: str) -> None:
        used = timings["cache_n"] + timings["prompt_n"] + timings["predicted_n"]
        if sys.stderr.isatty():
            note(f"{timings['predicted_per_second']:.1f} tokens/s, {used} of {self.context} tokens of context", "dim")
        if ending == "length":
            note("The answer stops there, because it reached its limit or filled the context.", "yellow")
        if used > _NEARLY_FULL * self.context:
            self._keep(self.turns[len(self.turns) // 2 :])

    def _keep(self, turns: list[tuple[str, str]]) -> None:
        if len(turns) < len(self.turns):
            note(f"To make room, the model now remembers the last {len(turns)} of {len(self.turns)} turns.", "yellow")
        self.turns = turns


def _typed() -> str:
    text = input(">>> ").strip()
    if not text.startswith(_QUOTES):
        return text
    text = text.removeprefix(_QUOTES)
    while not text.rstrip().endswith(_QUOTES):
        text += "\n" + input("... ")
    return text.rstrip().removesuffix(_QUOTES).strip("\n")


def _show(event: dict[str, Any]) -> str:
    delta: dict[str, Any] = next((choice["delta"] for choice in event.get("choices", [])), {})
    if sys.stderr.isatty():
        print(printable(delta.get("reasoning_content") or ""), end="", file=sys.stderr, flush=True)
    text: str = delta.get("content") or ""
    print(printable(text), end="", flush=True)
    return text
