"""Trained transformers and a detector: their verdicts as they are, and what a planted defect is reduced to.

A verdict of `crash` or `wrong-result` on a model as it is counts as true if `minimize` makes a script of it that fails
without mutfuzz. The models come from the Hugging Face hub, but for SSDlite, whose weights are random.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from onnx import helper, numpy_helper
from torch import Tensor, nn

import mutfuzz
from benchmarks.common import table
from mutfuzz.model.verdict import Verdict

_IDS = torch.tensor([[101, 1996, 4248, 2829, 4419, 14523, 2058, 1996, 13971, 3899, 102, 0, 0]])

# Finding ef18e80c7a: TVM's ONNX importer gives wrong values where the scaled size is not whole, as 40 * 1.03.
# The size must also change, or the layer only copies its input.
_BICUBIC = nn.Upsample(scale_factor=1.03, mode="bicubic")


class Gate(nn.Module):
    """The case `chunk_gate`, which TVM's ONNX importer fails on."""

    def forward(self, x: Tensor) -> Tensor:
        value, gate = x.chunk(2, dim=1)
        return torch.cat([value * gate.sigmoid(), gate], 1)


def _follow(model: nn.Module, path: str, defect: nn.Module) -> None:
    model.set_submodule(path, nn.Sequential(model.get_submodule(path), defect).eval())


def transformer(repository: str, kind: str, middle: str, planted: bool) -> Any:
    """The defect is the case `selu_scale`."""
    import transformers

    model = getattr(transformers, kind).from_pretrained(repository)
    if planted:
        _follow(model, middle, nn.SELU())
    return model, {"input_ids": _IDS, "attention_mask": (_IDS != 0).long()}


def exported(file: str, planted: bool) -> Any:
    """The defect is the case `onnx_maxpool_same_lower`, along the tokens, with a repeat that restores their number."""
    from huggingface_hub import hf_hub_download

    proto = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"))
    if planted:
        nodes = list(proto.graph.node)
        at = [i for i, node in enumerate(nodes) if node.op_type == "Erf"][3]
        result, nodes[at].output[0] = nodes[at].output[0], "clean"
        nodes[at + 1 : at + 1] = [
            helper.make_node("Transpose", ["clean"], ["turned"], perm=[0, 2, 1]),
            helper.make_node("MaxPool", ["turned"], ["pooled"], kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER"),
            helper.make_node("Gather", ["pooled", "halves"], ["repeated"], axis=2),
            helper.make_node("Transpose", ["repeated"], [result], perm=[0, 2, 1]),
        ]
        constants = [*proto.graph.initializer, numpy_helper.from_array(np.arange(_IDS.shape[1]) // 2, "halves")]
        proto.graph.CopyFrom(helper.make_graph(nodes, "planted", proto.graph.input, proto.graph.output, constants))
    ids = _IDS.numpy()
    return proto, {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": ids * 0}


def ssdlite(defect: nn.Module, planted: bool) -> Any:
    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3).eval()
    if planted:
        _follow(model, "backbone.features.0.6", defect)
    return model, torch.rand(1, 3, 320, 320)


# Each with its route, and an operator that a finding of the planted defect has.
MODELS: dict[str, tuple[Callable[[bool], Any], str, str]] = {
    "minilm": (
        partial(transformer, "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "encoder.layer.3.intermediate"),
        "export",
        "elu",
    ),
    "minilm-onnx": (partial(exported, "model.onnx"), "onnx", "maxpool"),
    "minilm-quantized": (partial(exported, "model_quantized.onnx"), "onnx", "maxpool"),
    "distilgpt2": (
        partial(transformer, "distilbert/distilgpt2", "AutoModelForCausalLM", "transformer.h.3.mlp"),
        "export",
        "elu",
    ),
    "ssdlite": (partial(ssdlite, _BICUBIC), "onnx", "resize"),
    "ssdlite-gate": (partial(ssdlite, Gate()), "onnx", "slice"),
}


def _reduced(model: Any, route: str, seconds: float) -> list[mutfuzz.Finding]:
    with tempfile.TemporaryDirectory() as corpus:
        return mutfuzz.minimize(model, route=route, opt=0, corpus=corpus, time=seconds).findings


def _described(findings: list[mutfuzz.Finding]) -> str:
    def operators(finding: mutfuzz.Finding) -> str:
        return " + ".join(finding.ops) if finding.nodes <= 4 else f"{finding.nodes} operators"

    return "; ".join(f"{f.verdict}: {operators(f)}{'' if f.minimized else ' (cut short)'}" for f in findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--seconds", type=float, default=300, help="for each minimization")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    rows: list[list[object]] = []
    unplanted: dict[str, tuple[Verdict, list[mutfuzz.Finding]]] = {}
    for name in chosen.names:
        (build, route, operator), start = MODELS[name], time.monotonic()
        if (network := name.removesuffix("-gate")) not in unplanted:
            result = mutfuzz.check(build(False), route=route, opt=0)
            print(name, result.verdict, result.diagnosis.text, flush=True)
            own = _reduced(build(False), route, chosen.seconds) if result.verdict.is_finding else []
            unplanted[network] = result.verdict, own
        verdict, own = unplanted[network]
        known = [(finding.id, finding.ops) for finding in own]  # a planted defect may have the cause of an own one
        found = [f for f in _reduced(build(True), route, chosen.seconds) if (f.id, f.ops) not in known]
        is_recovered = any(f.nodes <= 3 and operator in " ".join(f.ops).lower() for f in found)
        rows.append([name, route, verdict, _described(own), _described(found), is_recovered])
        print(*rows[-1], f"{time.monotonic() - start:.0f} s", sep=" | ", flush=True)
    print(table(["model", "route", "verdict", "its own findings", "with a planted defect", "recovered"], rows))


if __name__ == "__main__":
    main()
