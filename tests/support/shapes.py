"""Models that exist only as the figures of a header, for planning without a file."""

from llamaherd.models.model import Model


def shaped(layers, width, inner, heads, kv_heads, vocabulary, bits=4.9, experts=0, experts_used=0, tied=False):
    attention = 2 * width * width + 2 * width * width * kv_heads // heads
    feed_forward = 3 * width * inner * max(experts, 1)
    embeddings = vocabulary * width

    def size(parameters):
        return int(parameters * bits / 8)

    return Model(
        architecture="llama",
        name="shaped",
        quantization="Q4_K_M",
        parameters=layers * (attention + feed_forward) + embeddings * (1 if tied else 2),
        vocabulary=vocabulary,
        layer_bytes=(size(attention + feed_forward),) * layers,
        expert_bytes=(size(feed_forward) if experts else 0,) * layers,
        input_bytes=size(embeddings),
        output_bytes=size(embeddings),
        tied=tied,
        tensors_per_layer=9,
        hyperparameters={
            "context_length": 131072,
            "embedding_length": width,
            "feed_forward_length": inner,
            "attention.head_count": heads,
            "attention.head_count_kv": kv_heads,
            "expert_count": experts,
            "expert_used_count": experts_used,
        },
    )


DENSE_1B = shaped(22, 2048, 5632, 32, 4, 32000)
DENSE_8B = shaped(32, 4096, 14336, 32, 8, 128256)
DENSE_70B = shaped(80, 8192, 28672, 64, 8, 128256)
DENSE_405B = shaped(126, 16384, 53248, 128, 8, 128256)
EXPERTS_30B = shaped(48, 2048, 768, 32, 4, 151936, experts=128, experts_used=8)
