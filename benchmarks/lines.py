"""The share of TVM's importers and legalizers that a campaign reached, in statements as coverage.py counts them."""

import functools
import importlib
from importlib import metadata
from pathlib import Path

from coverage import Coverage

RELAX = Path(str(metadata.distribution("apache-tvm").locate_file("tvm/relax"))).resolve()
GROUPS = {
    "`onnx_frontend.py`": "frontend/onnx/onnx_frontend.py",
    "`legalize_ops`": "transform/legalize_ops/*.py",
    "PyTorch importers": "frontend/torch/*translator.py",
}


@functools.cache
def _on_import() -> dict[str, list[int]]:
    files = [str(file) for pattern in GROUPS.values() for file in RELAX.glob(pattern)]
    tracer = Coverage(data_file=None, config_file=False, include=files)
    with tracer.collect():
        for frontend in ("onnx", "torch"):
            importlib.import_module(f"tvm.relax.frontend.{frontend}")
    return {file: tracer.get_data().lines(file) or [] for file in files}


def shares(features: list[str]) -> list[float]:
    """One for each of `GROUPS`."""
    report = Coverage(data_file=None, config_file=False)
    for file, imported in _on_import().items():
        prefix = f"line:{'/'.join(Path(file).parts[-2:])}:"
        tested = [int(feature.removeprefix(prefix)) for feature in features if feature.startswith(prefix)]
        report.get_data().add_lines({file: imported + tested})
    counts = [[report.analysis2(str(file)) for file in RELAX.glob(pattern)] for pattern in GROUPS.values()]
    return [1 - sum(len(a[3]) for a in group) / sum(len(a[1]) for a in group) for group in counts]
