"""The exporters, which backends share. This file imports none of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frontend:
    """The form in which a model reaches a compiler's importer."""

    title: str
    dialect: str  # the language of that form
    tag: str  # in PyTorch's tracker, for a defect of the exporter
    sees: tuple[str, ...] = ()  # how the operators start that reach the importer as they are written
    keeps_spelling: bool = False  # the importer converts `nn.ReLU`, `F.relu` and `x.relu()` each on its own


BY_NAME = {
    "export": Frontend("ExportedProgram", "torch", "[export]"),
    "onnx": Frontend("ONNX", "onnx", "[ONNX]", sees=("onnx.",)),
    "fx": Frontend("fx", "torch", "[export]", sees=("",), keeps_spelling=True),
    "module": Frontend("TorchDynamo", "torch", "[dynamo]"),
    "tvmscript": Frontend("TVMScript", "tvmscript", "", sees=("",)),
}
# What a user calls to take each route.
EXPORTERS = {
    "export": "`torch.export.export`",
    "onnx": "`torch.onnx.export(..., dynamo=False)`",
    "onnx-dynamo": "`torch.onnx.export(..., dynamo=True)`",
    "fx": "`torch.fx.symbolic_trace`",
    "torchscript": "`torch.jit.trace` and `TS2EPConverter`",
    "module": "`torch.compile`",
    "tvmscript": "nothing",
}
USUAL_ROUTES = ("export", "onnx", "torchscript", "module", "tvmscript")


def reference_of(script: str) -> str:
    """What computes the expected result in a repro script."""
    if "@I.ir_module" in script:
        return "an interpreter" if "expected = [\n" in script else "the unoptimized module"
    if "ReferenceEvaluator" in script:
        return "ONNX's reference evaluator"
    return "ONNX Runtime" if "helper.make_graph" in script else "PyTorch"
