"""Every `torch.nn` layer that runs at inference time, with the domain of each argument."""

import math
from collections.abc import Iterator
from typing import Any

from mutfuzz.dialects.torch.catalog.spec import (
    BOOL,
    EPS,
    OTHER,
    POSITIVE,
    SCALAR,
    At,
    Domain,
    Operand,
    Shape,
    Spec,
    X,
    axis,
    divisor,
    each,
    either,
    spatial,
)

WIDTH = [1, 2, 3, 4, 6, 8]
KERNEL = [1, 2, 2, 3, 3, 4, 5]
STRIDE = [1, 2, 3]
PADDING = [0, 1, 1, 2]
DILATION = [1, 2, 3]
SIZE = [1, 2, 3, 4, 5, 7, 9, 12]
SCALE = [0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0]
INPLACE: dict[str, Domain] = {"inplace": BOOL}


def _channels(shape: Shape, _: dict[str, Any]) -> int:
    return shape[1]


def _features(shape: Shape, _: dict[str, Any]) -> int:
    return shape[-1]


def _conv_groups(shape: Shape, chosen: dict[str, Any]) -> int:
    groups: int = chosen.get("groups", 1)
    return shape[1] if groups > shape[1] else math.gcd(groups, shape[1])


def _conv_width(shape: Shape, chosen: dict[str, Any]) -> int:
    before, after = chosen.get("groups", 1), _conv_groups(shape, chosen)
    width: int = chosen["out_channels"]
    return after * max(1, width // before) if after > 1 or before > 1 else width


def _trailing(shape: Shape, chosen: dict[str, Any]) -> Shape:
    given = chosen["normalized_shape"]
    return shape[-(1 if isinstance(given, int) else len(given)) :]


def _heads(at: At) -> int:
    return divisor(At(at.rng, (1, at.shape[-1])))


def _unflattened(at: At) -> tuple[int, int]:
    size = at.shape[at.chosen["dim"]]
    first = divisor(At(at.rng, (1, size)))
    return first, at.rng.choice([-1, size // first])


ACTIVATIONS: dict[str, dict[str, Domain]] = {
    "CELU": {"alpha": POSITIVE, **INPLACE},
    "ELU": {"alpha": SCALAR, **INPLACE},
    "GELU": {"approximate": ["none", "tanh"]},
    "GLU": {"dim": axis},
    "Hardshrink": {"lambd": [0.0, *POSITIVE]},
    "Hardsigmoid": INPLACE,
    "Hardswish": INPLACE,
    "Hardtanh": {"min_val": [-3.0, -0.5, 0.0], "max_val": POSITIVE, **INPLACE},
    "LeakyReLU": {"negative_slope": SCALAR, **INPLACE},
    "LogSigmoid": {},
    "LogSoftmax": {"dim": axis},
    "Mish": INPLACE,
    "RReLU": {"lower": [0.0, 0.05, 0.3], "upper": [0.4, 0.9], **INPLACE},
    "ReLU": INPLACE,
    "ReLU6": INPLACE,
    "SELU": INPLACE,
    "SiLU": INPLACE,
    "Sigmoid": {},
    "Softmax": {"dim": axis},
    "Softmin": {"dim": axis},
    "Softplus": {"beta": POSITIVE, "threshold": [0.5, 1.0, 5.0, 50.0]},
    "Softshrink": {"lambd": [0.0, *POSITIVE]},
    "Softsign": {},
    "Tanh": {},
    "Tanhshrink": {},
}
_DROPOUT: dict[str, Domain] = {"p": [0.0, 0.2, 1.0], **INPLACE}
_RUNNING: dict[str, Domain] = {
    "eps": EPS,
    "momentum": [0.0, 0.01, 1.0],
    "affine": BOOL,
    "track_running_stats": BOOL,
    "bias": BOOL,
}
_RESPONSE: dict[str, Domain] = {"alpha": [1e-3, 0.5, 2.0], "beta": [0.5, 1.0, 2.0], "k": POSITIVE}
_RECURRENT: dict[str, Domain] = {
    "num_layers": [1, 2],
    "bias": BOOL,
    "batch_first": BOOL,
    "dropout": [0.0, 0.5],
    "bidirectional": BOOL,
}
_TRANSFORMER: dict[str, Domain] = {
    "dropout": [0.0, 0.5],
    "activation": ["relu", "gelu"],
    "layer_norm_eps": EPS,
    "batch_first": BOOL,
    "norm_first": BOOL,
    "bias": BOOL,
}
_LOOKUP: dict[str, Domain] = {
    "padding_idx": [0, 2, -1],
    "max_norm": POSITIVE,
    "norm_type": [1.0, 2.0],
    "scale_grad_by_freq": BOOL,
    "sparse": BOOL,
}


def _spatial_layers(n: int) -> Iterator[Spec]:
    def spec(name: str, required: dict[str, Domain], optional: dict[str, Domain], **more: Any) -> Spec:
        return Spec(f"nn.{name}{n}d", required=required, optional=optional, rank=n + 2, **more)

    kernel = {"kernel_size": spatial(n, KERNEL)}
    stride, padding, dilation = spatial(n, STRIDE), spatial(n, PADDING), spatial(n, DILATION)
    conv = {"stride": stride, "dilation": dilation, "groups": divisor, "bias": BOOL}
    fitted = {"in_channels": _channels, "groups": _conv_groups, "out_channels": _conv_width}
    modes = ["zeros", "reflect", "replicate", "circular"]
    yield spec(
        "Conv",
        {"out_channels": WIDTH, **kernel},
        {**conv, "padding": either(padding, padding, ["same", "valid"]), "padding_mode": modes},
        fitted=fitted,
    )
    yield spec(
        "ConvTranspose",
        {"out_channels": WIDTH, **kernel},
        {**conv, "padding": padding, "output_padding": padding, "padding_mode": ["zeros"]},
        fitted=fitted,
    )
    window = {"stride": stride, "padding": padding, "ceil_mode": BOOL}
    override: dict[str, Domain] = {"divisor_override": [1, 2, 3, 7]} if n > 1 else {}
    yield spec("AvgPool", kernel, {**window, "count_include_pad": BOOL, **override})
    yield spec("MaxPool", kernel, {**window, "dilation": dilation, "return_indices": BOOL})
    yield spec("LPPool", {"norm_type": [1, 2, 4.0], "kernel_size": KERNEL}, {"stride": STRIDE, "ceil_mode": BOOL})
    size = {"output_size": either(SIZE, each(n, [*SIZE, None] if n > 1 else SIZE))}
    yield spec("AdaptiveAvgPool", size, {})
    yield spec("AdaptiveMaxPool", size, {"return_indices": BOOL})
    yield spec(
        "MaxUnpool",
        kernel,
        {"stride": stride, "padding": padding},
        args=([X], lambda at: Operand("position", at.shape)),
    )
    for name in ("BatchNorm", "InstanceNorm"):
        yield spec(name, {}, _RUNNING, fitted={"num_features": _channels})
    sides = {"padding": either(PADDING, each(2 * n, [-1, 0, 1, 1, 2, 3]))}
    for name in ("ZeroPad", "ReflectionPad", "ReplicationPad", "CircularPad"):
        yield spec(name, sides, {})
    yield spec("ConstantPad", {**sides, "value": SCALAR}, {})
    yield spec("Dropout", {}, _DROPOUT)


def resizing(op: str) -> Iterator[Spec]:
    for n, smooth in enumerate([["linear"], ["bilinear", "bicubic"], ["trilinear"]], 1):
        optional: dict[str, Domain] = {
            "mode": ["nearest", "nearest-exact", "area", *smooth, *smooth],
            "align_corners": BOOL,
            "recompute_scale_factor": BOOL,
            **({"antialias": BOOL} if op.startswith("F.") else {}),
        }
        for amount in ({"size": spatial(n, SIZE)}, {"scale_factor": spatial(n, SCALE)}):
            yield Spec(op, required=amount, optional=optional, rank=n + 2)


def _normalizations() -> Iterator[Spec]:
    yield Spec("nn.SyncBatchNorm", optional=_RUNNING, fitted={"num_features": _channels}, rank=4)
    yield Spec(
        "nn.GroupNorm",
        required={"num_groups": divisor},
        optional={"eps": EPS, "affine": BOOL, "bias": BOOL},
        fitted={"num_channels": _channels, "num_groups": lambda s, c: math.gcd(s[1], c["num_groups"])},
    )
    for name, more in (("LayerNorm", {"bias": BOOL}), ("RMSNorm", {})):
        yield Spec(
            f"nn.{name}",
            required={"normalized_shape": lambda at: at.shape[-at.rng.randint(1, 3) :]},
            optional={"eps": EPS, "elementwise_affine": BOOL, **more},
            fitted={"normalized_shape": _trailing},
        )
    for name in ("LocalResponseNorm", "CrossMapLRN2d"):
        yield Spec(f"nn.{name}", required={"size": KERNEL}, optional=_RESPONSE, rank=4)


def _sequence_layers() -> Iterator[Spec]:
    hidden: dict[str, Domain] = {"hidden_size": [2, 3, 4]}
    nonlinearity: dict[str, Domain] = {"nonlinearity": ["tanh", "relu"]}
    fitted = {"input_size": _features}
    extras: dict[str, dict[str, Domain]] = {"RNN": nonlinearity, "GRU": {}, "LSTM": {"proj_size": [0, 1]}}
    for name, more in extras.items():
        yield Spec(f"nn.{name}", required=hidden, optional={**_RECURRENT, **more}, fitted=fitted, rank=3)
        cell = {"bias": BOOL, **(nonlinearity if name == "RNN" else {})}
        yield Spec(f"nn.{name}Cell", required=hidden, optional=cell, fitted=fitted, rank=2)
    yield Spec(
        "nn.MultiheadAttention",
        args=([X], [X, OTHER], [X, OTHER]),
        required={"num_heads": _heads},
        optional={
            "dropout": [0.0, 0.5],
            **dict.fromkeys(("bias", "add_bias_kv", "add_zero_attn", "batch_first"), BOOL),
            **dict.fromkeys(("kdim", "vdim"), lambda at: at.shape[-1]),
        },
        fitted={"embed_dim": _features, "num_heads": lambda s, c: math.gcd(s[-1], c["num_heads"])},
        rank=3,
    )
    for name, args in (("Encoder", ([X],)), ("Decoder", ([X], [OTHER]))):
        yield Spec(
            f"nn.Transformer{name}Layer",
            args=args,
            required={"nhead": _heads, "dim_feedforward": WIDTH},
            optional=_TRANSFORMER,
            fitted={"d_model": _features, "nhead": lambda s, c: math.gcd(s[-1], c["nhead"])},
            rank=3,
        )
    table: dict[str, Domain] = {"num_embeddings": [8, 11], "embedding_dim": WIDTH}
    yield Spec("nn.Embedding", required=table, optional=_LOOKUP, takes="int")
    bag = {**_LOOKUP, "mode": ["sum", "mean", "max"], "include_last_offset": BOOL}
    yield Spec("nn.EmbeddingBag", required=table, optional=bag, takes="int", rank=2)


def _other_layers() -> Iterator[Spec]:
    for name, optional in ACTIVATIONS.items():
        yield Spec(f"nn.{name}", optional=optional)
    for name in ("Dropout", "AlphaDropout", "FeatureAlphaDropout"):
        yield Spec(f"nn.{name}", optional=_DROPOUT)
    yield Spec("nn.Identity", takes="any")
    yield Spec("nn.Softmax2d", rank=4)
    yield Spec("nn.Threshold", required={"threshold": SCALAR, "value": SCALAR}, optional=INPLACE)
    yield Spec(
        "nn.PReLU",
        optional={"num_parameters": lambda at: at.shape[1], "init": SCALAR},
        fitted={"num_parameters": lambda s, c: 1 if c.get("num_parameters", 1) == 1 else s[1]},
    )
    width: dict[str, Domain] = {"out_features": WIDTH}
    yield Spec("nn.Linear", required=width, optional={"bias": BOOL}, fitted={"in_features": _features})
    both = {"in1_features": _features, "in2_features": _features}
    yield Spec("nn.Bilinear", ([X], [OTHER]), width, {"bias": BOOL}, both)
    yield Spec("nn.CosineSimilarity", ([X], [OTHER]), optional={"dim": axis, "eps": EPS})
    distance: dict[str, Domain] = {"p": [1.0, 2.0, 3.0], "eps": EPS, "keepdim": BOOL}
    yield Spec("nn.PairwiseDistance", ([X], [OTHER]), optional=distance)
    yield Spec("nn.Flatten", optional={"start_dim": axis, "end_dim": axis}, takes="any")
    yield Spec("nn.Unflatten", required={"dim": axis, "unflattened_size": _unflattened}, takes="any")
    yield Spec("nn.ChannelShuffle", required={"groups": divisor}, rank=4)
    yield Spec("nn.PixelShuffle", required={"upscale_factor": STRIDE}, rank=4)
    yield Spec("nn.PixelUnshuffle", required={"downscale_factor": STRIDE}, rank=4)
    patches = {"dilation": spatial(2, DILATION), "padding": spatial(2, PADDING), "stride": spatial(2, STRIDE)}
    yield Spec("nn.Unfold", required={"kernel_size": spatial(2, KERNEL)}, optional=patches, rank=4)
    folded: dict[str, Domain] = {"output_size": lambda at: (2, at.shape[2] + 1), "kernel_size": [2]}
    yield Spec("nn.Fold", required=folded, optional=patches, rank=3)
    for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d"):
        yield Spec(f"nn.{name}", required={"size": spatial(2, SIZE)}, rank=4)
        yield Spec(f"nn.{name}", required={"scale_factor": SCALE}, rank=4)


LAYERS = [
    *(spec for n in (1, 2, 3) for spec in _spatial_layers(n)),
    *resizing("nn.Upsample"),
    *_normalizations(),
    *_sequence_layers(),
    *_other_layers(),
]
