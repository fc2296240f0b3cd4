"""What `show` says of a model. The header is read for it, so a record needs to hold no more than planning does."""

from typing import TypedDict

from .gguf import Header
from .model import Model, one_line

# llama.cpp ends an answer at these whenever the vocabulary has them, whatever the header declares.
_ENDINGS = """<|im_end|> <|eot_id|> <|eom_id|> <|end|> <|return|> <|call|> <|endoftext|> <|end_of_text|> <end_of_turn>
<turn|> <end_of_utterance> <eos>"""


class Details(TypedDict):
    kind: str
    architecture: str
    parameters: int
    quantization: str
    context_length: int
    embedding_length: int
    layers: int
    experts: int
    pooling: str | None
    stop_tokens: list[str]
    licence: str | None
    licence_link: str | None


def details(model: Model, header: Header) -> Details:
    """`header` is that of the model's first file, with its words."""
    metadata = header.metadata
    licence = metadata.get("general.license.name") or metadata.get("general.license")
    link = metadata.get("general.license.link")
    return {
        "kind": model.kind,
        "architecture": model.architecture,
        "parameters": model.parameters,
        "quantization": model.quantization,
        "context_length": model.training_context,
        "embedding_length": model.embedding_length,
        "layers": model.layers,
        "experts": model.experts,
        "pooling": model.pooling,
        "stop_tokens": [] if model.kind == "embedding" else _stop_tokens(header),
        "licence": one_line(licence) if licence else None,
        "licence_link": one_line(link) if link else None,
    }


def _stop_tokens(header: Header) -> list[str]:
    ids = [header.metadata.get(f"tokenizer.ggml.{name}_token_id") for name in ("eos", "eot", "eom")]
    words = [header.words[it] for it in ids if isinstance(it, int) and 0 <= it < len(header.words)]
    words += sorted(set(_ENDINGS.encode().split()).intersection(header.words))
    if b"<|return|>" in words:  # in the format of gpt-oss, <|end|> only closes a part of the answer
        words = [word for word in words if word != b"<|end|>"]
    return list(dict.fromkeys(one_line(word.decode(errors="replace")) for word in words))
