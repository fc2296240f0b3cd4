"""Choose the files of a Hugging Face repository that make up one quantization of its model."""

import os
import re
from dataclasses import replace

from huggingface_hub import HfApi, get_token, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.hf_api import ModelInfo

from llamaherd.errors import Refusal

from . import projector
from .estimate import BITS_PER_WEIGHT, POOLING_FILE
from .origin import Denied, Origin, SourceFile, part_names, parts_of, patience, web_file

DEFAULT_QUANTIZATION = "Q4_K_M"
_EMBEDDING_QUANTIZATION = "Q8_0"  # such a model is small, and its vectors should match those made elsewhere
_QUANTIZATION = re.compile(r"(?<![a-z0-9])(?:[it]?q[0-9]|b?f16|f32|mxfp4)\w*", re.IGNORECASE)
_PROJECTOR_PRECISIONS = ("F16", "BF16", "Q8_0", "F32")  # in order of preference
_NOT_A_MODEL = re.compile(r"mmproj|(^|/)mtp-|imatrix\.gguf$", re.IGNORECASE)
# Never *.py: for some tokenizers the converter would run a repository's own code.
_CONVERTER_INPUT = re.compile(r"(1_Pooling/)?\w[\w.-]*\.(safetensors|json|txt|model|jinja|tiktoken)|README\.md")


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def token_for(url: str) -> str:
    return (get_token() or "") if url.startswith(f"{endpoint()}/") else ""


class Listing:
    def __init__(self, repository: str) -> None:
        info = _info(repository)
        self.repository, self.revision = repository, info.sha
        self.files = {file.rfilename: file for file in info.siblings or []}
        self._ggufs = sorted({parts_of(path)[0] for path in self.files if path.endswith(".gguf")})
        self.models = [path for path in self._ggufs if not _NOT_A_MODEL.search(path)]  # the first part of each
        inputs = [it for it in self.files if _CONVERTER_INPUT.fullmatch(it) and not it.startswith("consolidated")]
        self.weights = inputs if "config.json" in inputs and any(it.endswith(".safetensors") for it in inputs) else []

    def parts(self, model: str) -> list[SourceFile]:
        paths = parts_of(model)
        if missing := [path for path in paths if path not in self.files]:
            raise Refusal(f"{self.repository} lacks the part {missing[0]!r}. Choose another quantization.")
        return list(map(self._file, paths, part_names(len(paths))))

    def projector(self) -> list[SourceFile]:
        """One file, if the repository has a projector for images."""
        paths = [path for path in self._ggufs if "mmproj" in path.lower()]
        preferred = [path for precision in _PROJECTOR_PRECISIONS for path in matching(paths, precision)]
        best = [self._file(path, projector.FILE) for path in (preferred or paths)[:1]]
        return [file for file in best if projector.reads_images(file.header())]

    def to_convert(self, quantization: str) -> Origin:
        if any(re.match(r"[0-9]+_Dense/", path) for path in self.files):
            raise Refusal(
                f"{self.repository} has layers after its pooling, and without them its embeddings would be wrong. "
                "Name a repository that has a GGUF of it."
            )
        inputs = [self._file(path, path) for path in self.weights]
        return Origin(inputs, quantization, title=self.repository.partition("/")[2])

    def _file(self, path: str, name: str) -> SourceFile:
        file, url = self.files[path], hf_hub_url(self.repository, path, revision=self.revision, endpoint=endpoint())
        sha256 = file.lfs.sha256 if file.lfs else ""
        if file.size is None:  # some mirrors list names only
            return replace(web_file(name, url, sha256, token_for(url)), version="")
        return SourceFile(name, url, file.size, sha256, token=token_for(url))


def resolve(repository: str, wanted: str | None) -> Origin:
    """`wanted` is a quantization or the name of a GGUF file."""
    listing = Listing(repository)
    models, convertible = listing.models, bool(listing.weights)
    default = _EMBEDDING_QUANTIZATION if convertible and POOLING_FILE in listing.files else DEFAULT_QUANTIZATION
    matches = models if len(models) == 1 and not wanted else matching(models, wanted or DEFAULT_QUANTIZATION)
    if len(matches) == 1:
        return Origin([*listing.parts(matches[0]), *listing.projector()])
    if convertible and not matches and (wanted or default).upper() in BITS_PER_WEIGHT:
        return listing.to_convert((wanted or default).upper())
    if models:
        raise Refusal(
            f"{repository} has {len(matches) or 'no'} files for {wanted or DEFAULT_QUANTIZATION}. "
            f"After the colon, name one of these or its quantization: {', '.join(map(repr, matches or models))}."
        )
    if convertible:
        raise Refusal(
            f"{repository} has no GGUF, and cannot be made {wanted}. Choose from {', '.join(BITS_PER_WEIGHT)}."
        )
    raise Refusal(f"{repository} has neither a GGUF nor safetensors weights with a config.json. Choose another one.")


def suffix_for(path: str, models: list[str]) -> str:
    """What to write after the colon for this GGUF: its quantization if that is enough, or else its name."""
    words = _QUANTIZATION.findall(path)
    return words[-1].upper() if words and matching(models, words[-1]) == [path] else path


def matching(models: list[str], wanted: str) -> list[str]:
    if wanted.endswith(".gguf"):
        return [path for path in models if path == parts_of(wanted)[0]]
    as_a_word = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])", re.IGNORECASE)
    return [path for path in models if as_a_word.search(path)]


def _info(repository: str) -> ModelInfo:
    try:
        return HfApi(endpoint()).model_info(repository, files_metadata=True, timeout=patience())
    except HfHubHTTPError as error:
        raise Denied(
            f"{endpoint()} answered {error.response.status_code} for {repository}. "
            "Check the name; if the model is gated or private, accept its terms on the hub and set HF_TOKEN."
        ) from None
    except Exception as error:  # the HTTP library behind huggingface_hub, and so its errors, vary by version
        raise Refusal(f"Cannot ask {endpoint()} for {repository}: {error}. Check the network or HF_ENDPOINT.") from None
