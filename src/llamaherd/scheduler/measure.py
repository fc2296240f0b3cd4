"""Time a running model through its HTTP API, and check that it computes what another arrangement does."""

from collections.abc import Mapping, Sequence
from typing import Any

from llamaherd.errors import HerdError

from . import prompts
from .deployer import Deployer
from .replica import Served

_LARGE_CONTEXT = 1024
_SIGN_OF_LIFE_TOKENS = 2
_SECONDS_PER_ANSWER = 3
# Rounding moves a token's log-probability by a few tenths; wrong arithmetic moves it off the list.
_AGREEMENT_MARGIN = 1.0

Sample = list[list[dict[str, Any]]]  # for each prompt, each token with the likeliest alternatives


def answer_length(tokens_per_s: float) -> int:
    return min(max(round(tokens_per_s * _SECONDS_PER_ANSWER), 24), 96)


def _chat(url: str, served: Served, prompt: str, tokens: int, **extra: Any) -> dict[str, Any]:
    body = {"model": served.name, "messages": [{"role": "user", "content": prompt}], "max_tokens": tokens}
    return {"url": f"{url}/v1/chat/completions", "body": {**body, "temperature": 0, "stream": True, **extra}}


def _decode_tps(answer: Mapping[str, Any]) -> float:
    """As the client sees it: the tokens after the first, over the time that they took to arrive."""
    later_tokens = answer["timings"]["predicted_n"] - 1
    if later_tokens < 1:
        return float(answer["timings"]["prompt_n"] / (answer["end"] - answer["start"]))
    return float(later_tokens / (answer["last_token"] - answer["first_token"]))


def _input_tps(answer: Mapping[str, Any]) -> float:
    vector = answer["data"][0]["embedding"]
    if None in vector or not any(vector):  # JSON has no NaN
        raise HerdError("The model's embedding of a sentence is all zeros, or no numbers. Try another quantization.")
    return float(answer["usage"]["prompt_tokens"] / (answer["end"] - answer["start"]))


def _warm_up(deployer: Deployer, requests: Sequence[dict[str, Any]], at_once: int = 1) -> None:
    """Vulkan spends seconds on compiling shaders whenever a batch has a new size."""
    if any(device["backend"] == "vulkan" for host in deployer.cluster.nodes for device in host.engine["devices"]):
        deployer.send(requests, at_once)


def greet(deployer: Deployer, urls: Sequence[str], served: Served, tokens: int) -> list[float]:
    """Prove that each head answers a real prompt, one after the other, and return their speeds."""
    # An image can take a CPU minutes, which a mere sign of life is not worth.
    kind = "chat" if served.kind == "vision" and tokens <= _SIGN_OF_LIFE_TOKENS else served.kind
    path, body = prompts.trial(served.name, kind, tokens)
    if served.kind == "embedding":
        return list(map(_input_tps, deployer.send([{"url": url + path, "body": body} for url in urls])))
    requests = [{"url": url + path, "body": {**body, "stream": True}} for url in urls]
    if tokens > _SIGN_OF_LIFE_TOKENS:
        _warm_up(deployer, requests)
    return list(map(_decode_tps, deployer.send(requests)))


def one_user(deployer: Deployer, url: str, served: Served, texts: Mapping[str, str], tokens: int) -> dict[str, float]:
    """Tokens per second for each kind of prompt."""
    kinds = prompts.KINDS if served.context >= _LARGE_CONTEXT else prompts.KINDS[:1]
    warm_up = _chat(url, served, prompts.GREETING, 2)
    __, *answers = deployer.send([warm_up, *(_chat(url, served, texts[kind], tokens) for kind in kinds)])
    return dict(zip(kinds, map(_decode_tps, answers), strict=True))


def many_users(
    deployer: Deployer, urls: Sequence[str], served: Served, tokens: int, first_prompt: int = 0, turns: int = 1
) -> float:
    """One request to each of `urls` at once, `turns` times: all their tokens, over the time until the last ends."""
    requests = [
        _chat(url, served, prompts.for_user(first_prompt + index), tokens, ignore_eos=True, cache_prompt=False)
        for index, url in enumerate([*urls] * turns)
    ]
    _warm_up(deployer, requests[: len(urls)], at_once=len(urls))
    answers = deployer.send(requests, at_once=len(urls))
    seconds = max(answer["end"] for answer in answers) - min(answer["start"] for answer in answers)
    return float(sum(answer["timings"]["predicted_n"] for answer in answers) / seconds)


def sample(deployer: Deployer, url: str) -> Sample:
    body = {"n_predict": 4, "n_probs": 8, "temperature": 0, "response_fields": ["completion_probabilities"]}
    answers = deployer.send(
        [{"url": f"{url}/completion", "body": {**body, "prompt": text}} for text in prompts.AGREEMENT]
    )
    return [answer.get("completion_probabilities", []) for answer in answers]


def agrees(reference: Sample, other: Sample) -> bool:
    """Two correct arrangements may part ways, but only where the reference was nearly undecided."""
    for expected_tokens, tokens in zip(reference, other, strict=True):
        if expected_tokens and not tokens:
            return False
        for expected, token in zip(expected_tokens, tokens, strict=False):
            if token["id"] != expected["id"]:
                close = [
                    it["id"]
                    for it in expected["top_logprobs"]
                    if it["logprob"] > expected["logprob"] - _AGREEMENT_MARGIN
                ]
                if token["id"] not in close:
                    return False
                break
    return True
