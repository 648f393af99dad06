"""Opening an ONNX file."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from mutfuzz.dialects.onnx.containers import with_tensor_inputs
from mutfuzz.dialects.onnx.subject import OnnxSubject
from mutfuzz.model.limits import check_nodes, check_shape
from mutfuzz.support.errors import MutfuzzError, brief

MAX_BYTES = 2 << 30  # the most that one protobuf message holds


def read(path: Path) -> OnnxSubject:
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        proto = onnx.ModelProto()
    if not proto.graph.output or not proto.opset_import:
        raise MutfuzzError(
            f"{path}: truncated, or not a model: expected a crash.pt, a pickled module, a TorchScript archive, "
            "a .pt2, an ONNX file, a file.py or a TVM module as .json"
        )
    check_nodes(path, len(proto.graph.node))
    for tensor in proto.graph.initializer:
        check_shape(path, tensor.dims)
    stored = (entry for tensor in proto.graph.initializer for entry in tensor.external_data if entry.key == "length")
    if sum(int(entry.value) for entry in stored) > MAX_BYTES:
        raise MutfuzzError(f"{path}: its weights are past the limit of {MAX_BYTES >> 30} GB for ONNX")
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise MutfuzzError(f"{path}: its external data cannot be read: {brief(error)}") from None
    proto, _, notes = with_tensor_inputs(proto, {}, path)
    return OnnxSubject(proto, (), notes)
