"""Small GGUF files with random weights, one of each family of models, that the real llama.cpp loads and runs."""

from dataclasses import dataclass, field

import gguf
import numpy as np

HEAD_SIZE = 64
_SPECIAL_TOKENS = ["<unk>", "<s>", "</s>"]


@dataclass
class Blueprint:
    """Hyperparameters, and tensor shapes with the row length first, as llama.cpp writes them."""

    architecture: str
    width: int = 256
    vocabulary: int = 512
    settings: dict = field(default_factory=dict)
    layers: list[dict] = field(default_factory=list)
    tied: bool = False
    output_norm: str = "output_norm"

    @property
    def heads(self):
        return self.width // HEAD_SIZE

    def norms(self, *names):
        return {f"{name}.weight": [self.width] for name in names}

    def attention(self, kv_heads=2, query_factor=1, normed=False):
        self.settings.setdefault("attention.head_count_kv", kv_heads)
        return {
            "attn_q.weight": [self.width, self.width * query_factor],
            "attn_k.weight": [self.width, kv_heads * HEAD_SIZE],
            "attn_v.weight": [self.width, kv_heads * HEAD_SIZE],
            "attn_output.weight": [self.width, self.width],
            **({"attn_q_norm.weight": [HEAD_SIZE], "attn_k_norm.weight": [HEAD_SIZE]} if normed else {}),
        }

    def feed_forward(self, size=None, suffix="", experts=()):
        size = size or 3 * self.width
        return {
            f"ffn_gate{suffix}.weight": [self.width, size, *experts],
            f"ffn_up{suffix}.weight": [self.width, size, *experts],
            f"ffn_down{suffix}.weight": [size, self.width, *experts],
        }

    def experts(self, count=8, used=4):
        size = self.width // 2
        self.settings |= {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": size}
        return {"ffn_gate_inp.weight": [self.width, count], **self.feed_forward(size, "_exps", [count])}

    def state_space(self, state, groups, heads):
        self.settings |= {"ssm.conv_kernel": 4, "ssm.inner_size": 2 * self.width, "ssm.state_size": state}
        self.settings |= {"ssm.group_count": groups, "ssm.time_step_rank": heads}
        return 2 * self.width, 2 * self.width + 2 * groups * state

    def mamba2(self):
        inner, convolved = self.state_space(state=128, groups=1, heads=2 * self.heads)
        return {
            "ssm_in.weight": [self.width, inner + convolved + 2 * self.heads],
            "ssm_conv1d.weight": [4, convolved],
            "ssm_conv1d.bias": [convolved],
            "ssm_dt.bias": [2 * self.heads],
            "ssm_a": [1, 2 * self.heads],
            "ssm_d": [1, 2 * self.heads],
            "ssm_norm.weight": [inner, 1],
            "ssm_out.weight": [inner, self.width],
        }


def dense(**options):
    model = Blueprint("llama", **options)
    model.layers = [model.norms("attn_norm", "ffn_norm") | model.attention() | model.feed_forward()] * 4
    return model


def mixture_of_experts(**options):
    model = Blueprint("qwen3moe", **options)
    model.layers = [model.norms("attn_norm", "ffn_norm") | model.attention(normed=True) | model.experts()] * 4
    return model


def sliding_window(**options):
    model = Blueprint("gemma3", settings={"attention.sliding_window": 512}, tied=True, **options)
    norms = model.norms("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
    model.layers = [norms | model.attention(normed=True) | model.feed_forward()] * 7
    return model


def latent_attention(**options):
    model = Blueprint("deepseek2", **options)
    rank, rope, plain, heads, width = 512, 64, 128, model.heads, model.width
    model.settings = {
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": 128,
        "attention.kv_lora_rank": rank,
        "attention.key_length": rank + rope,
        "attention.value_length": rank,
        "attention.key_length_mla": plain + rope,
        "attention.value_length_mla": plain,
        "rope.dimension_count": rope,
        "leading_dense_block_count": 1,
        "expert_shared_count": 1,
    }
    attention = model.norms("attn_norm", "ffn_norm") | {
        "attn_q_a_norm.weight": [128],
        "attn_q_a.weight": [width, 128],
        "attn_q_b.weight": [128, heads * (plain + rope)],
        "attn_kv_a_norm.weight": [rank],
        "attn_kv_a_mqa.weight": [width, rank + rope],
        "attn_k_b.weight": [plain, rank, heads],
        "attn_v_b.weight": [rank, plain, heads],
        "attn_output.weight": [heads * plain, width],
    }
    sparse = attention | model.experts() | model.feed_forward(width // 2, "_shexp")
    model.layers = [attention | model.feed_forward(), sparse, sparse, sparse]
    return model


def recurrent(**options):
    model = Blueprint("mamba2", settings={"attention.head_count": 0, "feed_forward_length": 0}, **options)
    model.layers = [model.norms("attn_norm") | model.mamba2()] * 4
    return model


def hybrid_mamba(**options):
    model = Blueprint("granitehybrid", settings={"attention.head_count_kv": [0, 0, 2, 0]}, **options)
    common = model.norms("attn_norm", "ffn_norm") | model.feed_forward()
    model.layers = [common | (model.attention() if index == 2 else model.mamba2()) for index in range(4)]
    return model


def hybrid_delta_net(**options):
    model = Blueprint("qwen35", settings={"rope.dimension_sections": [11, 11, 10, 0]}, **options)
    heads = model.width // 64
    inner, convolved = model.state_space(state=128, groups=heads // 2, heads=heads)
    linear = {
        "attn_qkv.weight": [model.width, convolved],
        "attn_gate.weight": [model.width, inner],
        "ssm_conv1d.weight": [4, convolved],
        "ssm_dt.bias": [heads],
        "ssm_a": [heads],
        "ssm_beta.weight": [model.width, heads],
        "ssm_alpha.weight": [model.width, heads],
        "ssm_norm.weight": [128],
        "ssm_out.weight": [inner, model.width],
    }
    common = model.norms("attn_norm", "post_attention_norm") | model.feed_forward()
    model.layers = [common | linear] * 3 + [common | model.attention(query_factor=2, normed=True)]
    return model


def windowed_experts(**options):
    model = Blueprint("gpt-oss", settings={"attention.sliding_window": 128}, **options)
    layer = model.norms("attn_norm", "post_attention_norm") | model.attention() | model.experts()
    biased = [name for name in layer if name.startswith(("ffn_", "attn_output"))]
    biases = {name.replace("weight", "bias"): layer[name][1:] for name in biased}
    model.layers = [layer | biases | {"attn_sinks.weight": [model.heads]}] * 3
    return model


def windows_in_the_header(**options):
    model = sliding_window(**options)
    model.settings["attention.sliding_window_pattern"] = [True, False, False, True, True, False, True]
    return model


def hybrid_convolution(**options):
    settings = {"attention.head_count_kv": [0, 2, 0], "shortconv.l_cache": 3}
    model = Blueprint("lfm2", settings=settings, output_norm="token_embd_norm", **options)
    common = model.norms("attn_norm", "ffn_norm") | model.feed_forward()
    convolution = common | {
        "shortconv.conv.weight": [3, model.width],
        "shortconv.in_proj.weight": [model.width, 3 * model.width],
        "shortconv.out_proj.weight": [model.width, model.width],
    }
    model.layers = [convolution, common | model.attention(normed=True), convolution]
    return model


VARIANTS = [windowed_experts, windows_in_the_header, hybrid_convolution]
FAMILIES = [dense, mixture_of_experts, sliding_window, latent_attention, recurrent, hybrid_mamba, hybrid_delta_net]


def write(path, model=None, *, metadata=None, tensors_per_part=0, seed=0):
    """Write `model` (by default a dense one) and return the path of its first file."""
    model = model or dense()
    writer = gguf.GGUFWriter(path, model.architecture, split_max_tensors=tensors_per_part)
    settings = {
        "block_count": len(model.layers),
        "context_length": 32768,
        "embedding_length": model.width,
        "feed_forward_length": 3 * model.width,
        "attention.head_count": model.heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
    } | model.settings
    adders = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array, str: writer.add_string}
    for key, value in (
        {f"{model.architecture}.{key}": value for key, value in settings.items()} | (metadata or {})
    ).items():
        adders[type(value)](key, value)
    _add_vocabulary(writer, model.vocabulary)

    shapes = {"token_embd.weight": [model.width, model.vocabulary], **model.norms(model.output_norm)}
    if not model.tied:
        shapes["output.weight"] = [model.width, model.vocabulary]
    shapes |= {
        f"blk.{index}.{name}": shape for index, layer in enumerate(model.layers) for name, shape in layer.items()
    }
    random = np.random.default_rng(seed)
    for name, shape in shapes.items():
        values = random.random(shape[::-1], np.float32) * 0.04 - 0.02
        is_matrix = name.endswith("weight") and len(shape) > 1 and min(shape[:2]) > 8
        writer.add_tensor(name, values.astype(np.float16) if is_matrix else values)
    _finish(writer)
    return writer.format_shard_names(path)[0]


def write_projector(path, encoder="vision"):
    """Enough of one to be stored and planned for; llama.cpp would not load it."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool(f"clip.has_{encoder}_encoder", True)
    writer.add_string("clip.projector_type", "gemma3")
    for key, value in {"image_size": 896, "patch_size": 14, "embedding_length": 64, "feed_forward_length": 256}.items():
        writer.add_uint32(f"clip.{encoder}.{key}", value)
    writer.add_tensor("mm.weight", np.zeros((64, 256), np.float16))
    _finish(writer)
    return path


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer, size):
    words = [f"\u2581w{index}" for index in range(size - 256 - len(_SPECIAL_TOKENS))]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_SPECIAL_TOKENS + [f"<0x{byte:02X}>" for byte in range(256)] + words)
    writer.add_token_scores([0.0] * size)
    writer.add_token_types([int(kind) for kind in kinds + [gguf.TokenType.NORMAL] * len(words)])
