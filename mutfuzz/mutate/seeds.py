"""Seed networks, as calibrated graphs."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.base import Declared, Subject
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.dialects.torch.execute import apply
from mutfuzz.dialects.torch.fit import calibrate
from mutfuzz.inputs.data import open_data
from mutfuzz.inputs.load import load, random_inputs
from mutfuzz.inputs.samples import Wanted
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.model.graph import Model, Node, Ref, Values
from mutfuzz.mutate import networks
from mutfuzz.mutate.native.seeds import converted, is_native
from mutfuzz.mutate.recipe import SeedSpec
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, unknown
from mutfuzz.support.log import dropping

_DEFAULT_SHAPE = (1, 3, 224, 224)
_CALIBRATION_BATCH = 8
_OPEN_SIZES = (16, 64, 224)


def build_seed(spec: SeedSpec) -> Model:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            model = _from_file(spec) if spec.is_a_file else _from_zoo(spec)
            if is_native(model) and (spec.quantize or spec.convert):
                raise MutfuzzError(f"{spec.model}: `quantize` and `convert` take a PyTorch model, and this is ONNX")
            model = _quantized(model, spec.quantize) if spec.quantize else model
            return converted(model, spec.convert) if spec.convert else model
    except MutfuzzError:
        raise
    except Exception as error:
        raise MutfuzzError(f"{spec.model}: cannot serve as a seed: {brief(error)}") from error


def _from_file(spec: SeedSpec) -> Model:
    source = ModelSource(spec.model, None, (spec.shape,) if spec.shape else (), spec.trust_pickle)
    subject = load(source, None if spec.shape else _with_any_sizes)
    evaluate(subject.graph)  # so that an invalid file is named now
    return subject.graph


def _with_any_sizes(subject: Subject) -> tuple[Tensor, ...] | None:
    """Inputs for a file that leaves sizes open. A seed only has to run, so the first that do will serve."""
    if subject.inputs or not any(None in shape[1:] for shape, _ in subject.declared):
        return None
    for length in _OPEN_SIZES:
        wanted: Declared = []
        for shape, dtype in subject.declared:
            usual = (1, 3, length, length, length) if len(shape) > 3 else (1, length, length)
            wanted.append((tuple(usual[min(i, 4)] if n is None else n for i, n in enumerate(shape)), dtype))
        with dropping(f"it does not take the size {length}", Rejected):
            inputs = random_inputs(wanted, "the seed")
            subject.run(inputs)
            return inputs
    return None


def _network(spec: SeedSpec) -> nn.Module:
    import torchvision

    library, _, name = spec.model.rpartition("/")
    names = torchvision.models.list_models() if library in ("", "torchvision") else []
    if name in names:
        weights = "DEFAULT" if spec.pretrained else None
        return torchvision.models.get_model(name, weights=weights, **spec.arguments)  # type: ignore[no-any-return]
    import timm

    if library in ("", "timm") and timm.is_model(name):
        return timm.create_model(name, pretrained=spec.pretrained, **spec.arguments)  # type: ignore[no-any-return]
    problem = unknown("model", name, names + timm.list_models())
    raise MutfuzzError(f"{spec.model}: no such file or seed, and an {problem}")


def _pictures(spec: SeedSpec, shape: tuple[int, ...], count: int) -> Tensor:
    """Real images if there are any; else noise with coarse structure, which survives pooling."""
    if spec.images:
        (images,) = open_data(DataSource(spec.images), Wanted(1, shapes=[shape]), False).read(0, count).inputs
        return images[torch.arange(count) % len(images)]
    fine = torch.randn(count, *shape[1:])
    return (
        fine
        if len(shape) < 3
        else (fine + F.interpolate(torch.randn(count, shape[1], *[3] * len(shape[2:])), shape[2:])) * 0.7
    )


def _from_zoo(spec: SeedSpec) -> Model:
    if spec.model.startswith(networks.PREFIX):
        return capture(*networks.build(spec.model, spec.arguments))
    network, shape = _network(spec).eval(), spec.shape or _DEFAULT_SHAPE
    if spec.channels_last:
        shape = (shape[0], shape[-1], *shape[1:-1])
    batch = _pictures(spec, shape, max(shape[0], _CALIBRATION_BATCH))
    model = capture(network, (batch[: shape[0]].clone(),))
    if not spec.pretrained:
        try:
            model = _calibrated(model, batch)
        except Rejected:  # the graph has its batch size built in
            model = _calibrated(model, batch[: shape[0]])
    if spec.channels_last:
        ((name, x),) = model.inputs.items()
        to_first = Node(name, "Tensor.permute", (Ref("nhwc"), (0, 3, 1, 2)))
        model = replace(model, inputs={"nhwc": x.permute(0, 2, 3, 1).contiguous()}, nodes=(to_first, *model.nodes))
    return model


def _calibrated(model: Model, batch: Tensor) -> Model:
    values: Values = {**dict.fromkeys(model.inputs, batch), **model.constants}
    nodes = []
    for node in model.nodes:
        nodes.append(calibrate(node, values[node.operands[0]]) if node.state else node)
        values[node.name] = apply(nodes[-1], values)
    return replace(model, nodes=tuple(nodes))


def _quantized(model: Model, bits: int) -> Model:
    """Fake-quantize the input and the weight of every convolution and linear layer, as QAT leaves them."""
    values, top = evaluate(model), 2 ** (bits - 1) - 1
    nodes, constants = [], dict(model.constants)
    for node in model.nodes:
        if function := {"nn.Conv2d": "F.conv2d", "nn.Linear": "F.linear"}.get(node.op):
            names = {key: f"{node.name}.{key}" for key in ("input_q", "weight_q", "scale", "zero", *node.state)}
            scales = node.state["weight"].flatten(1).abs().amax(1).clamp_min(1e-8) / top
            tensors = {**node.state, "scale": scales, "zero": torch.zeros(len(scales), dtype=torch.int32)}
            constants |= {names[key]: tensor for key, tensor in tensors.items()}
            step = float(f"{max(float(values[node.operands[0]].abs().max()), 1e-6) / top:.3g}")
            per_channel = (*(Ref(names[key]) for key in ("weight", "scale", "zero")), 0, -top - 1, top)
            nodes += [
                Node(names["input_q"], "torch.fake_quantize_per_tensor_affine", (node.args[0], step, 0, -top - 1, top)),
                Node(names["weight_q"], "torch.fake_quantize_per_channel_affine", per_channel),
            ]
            kwargs = {k: v for k, v in node.kwargs.items() if k in ("stride", "padding", "dilation", "groups")}
            kwargs |= {"bias": Ref(names["bias"])} if "bias" in node.state else {}
            node = Node(node.name, function, (Ref(names["input_q"]), Ref(names["weight_q"])), kwargs)
        nodes.append(node)
    return replace(model, nodes=tuple(nodes), constants=constants)
