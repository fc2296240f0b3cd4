"""A vision model's second file, which turns images into tokens. Its figures join the model's as `projector.*`."""

from collections.abc import Mapping
from dataclasses import replace

from llamaherd.errors import Refusal

from .gguf import Header
from .model import Model, whole_numbers

FILE = "mmproj.gguf"
# These cut an image into tiles of one size. The others take it whole, up to 4096 tokens of four patches each.
_TILING = ("mlp", "ldp", "ldpv2", "resampler", "adapter", "gemma3", "idefics3", "internvl", "llama4")
_MOST_PATCHES = 4 * 4096


def reads_images(header: Header) -> bool:
    return header.metadata.get("clip.has_vision_encoder") is True


def model_of(headers: Mapping[str, Header], label: str) -> Model:
    """Describe a model from the header of each of its files, by their names in the store."""
    model = Model.from_headers([header for name, header in headers.items() if name != FILE], label)
    if FILE not in headers:
        return model
    if not reads_images(headers[FILE]):
        raise Refusal(f"The projector of {label} has no image encoder. Name the model's mmproj file.")
    return replace(model, hyperparameters=model.hyperparameters | _figures(headers[FILE]))


def without_projector(model: Model) -> Model:
    kept = {key: value for key, value in model.hyperparameters.items() if not key.startswith("projector.")}
    return replace(model, hyperparameters=kept)


def _figures(header: Header) -> dict[str, int]:
    numbers = {key: it for key, it in whole_numbers(header.metadata, "clip.vision.").items() if isinstance(it, int)}
    tile = (numbers.get("image_size", 0) // (numbers.get("patch_size") or 1)) ** 2
    return {
        "projector.weight_bytes": sum(tensor.size for tensor in header.tensors),
        "projector.patches": tile if header.metadata.get("clip.projector_type") in _TILING else _MOST_PATCHES,
        **{f"projector.{key}": numbers.get(key, 0) for key in ("embedding_length", "feed_forward_length")},
    }
