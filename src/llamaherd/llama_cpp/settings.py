"""The user's build settings, checked."""

from typing import Any

from llamaherd.errors import Refusal
from llamaherd.remote.ownership import COMPONENT_NAMES
from llamaherd.units import MIB

# Below this, the server and a model's embeddings leave no memory for layers.
_HEAD_MEMORY = 600 * MIB


def heads(memory: dict[str, int], worker_only: dict[str, bool]) -> set[str]:
    """The nodes that get the server: those with memory for it, or failing that the largest."""
    allowed = [name for name in memory if not worker_only[name]]
    if not allowed:
        raise Refusal("llama_cpp_worker_only is set on every node, but one must run the server. Unset it on one.")
    return {name for name in allowed if memory[name] >= _HEAD_MEMORY} or {max(allowed, key=memory.__getitem__)}


def cmake_options(host: str, value: Any) -> dict[str, dict[str, str]]:
    is_valid = isinstance(value, dict) and all(
        name in COMPONENT_NAMES and isinstance(options or {}, dict) for name, options in value.items()
    )
    if not is_valid:
        raise Refusal(
            f"{host}: llama_cpp_cmake_options is {value!r}. Put the options under the component they are for, "
            f"as in {{cuda: {{GGML_CUDA_FA: false}}}}. The components are {', '.join(COMPONENT_NAMES)}."
        )
    return {
        name: {option: _cmake_value(setting) for option, setting in (options or {}).items()}
        for name, options in value.items()
    }


def _cmake_value(value: Any) -> str:
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return ";".join(map(str, value)) if isinstance(value, list) else str(value)
