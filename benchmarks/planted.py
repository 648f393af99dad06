"""Plants each failing case of `tests/cases` in the middle of three whole networks, and minimizes them.

A case counts as recovered when `mutfuzz minimize` gives the id and the stage that the case gives alone,
with at most one operator more than the case has. Times are those of the whole commands.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
import warnings
from pathlib import Path

import onnx
import torch

from benchmarks.common import ROOT, table, timed
from mutfuzz.backends.versions import environment
from mutfuzz.dialects.any import evaluate, subject_of
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.draft import Draft
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.mutate.seeds import build_seed
from mutfuzz.routes.exporters import export

NETWORKS = ("resnet18", "mobilenet_v3_small", "densenet121")
CASES = ROOT / "tests" / "cases"


def plant(network: Model, case: Model) -> Model:
    """A side branch halfway down: activations cropped to the case's input, the case, and a sum with the trunk."""
    draft = Draft(network, evaluate(network), random.Random(0))
    trunk = next(n.name for n in network.nodes[len(network.nodes) // 2 :] if n.op == "nn.BatchNorm2d")
    draft.after(trunk)
    ((name, x),) = case.inputs.items()
    offset = round(float(x.double().mean()))
    names = {name: draft.conform(draft.call("operator.add", trunk, offset) if offset else trunk, x)}
    for node in case.nodes:
        names[node.name] = draft.add(node.rewired(names))
    result = draft.conform(names[case.outputs[0]], draft.values[trunk])
    draft.redirect(trunk, draft.call("operator.add", trunk, Ref(result)))
    return prune(draft.model)


def plant_onnx(network: Model, case: Model, path: Path) -> None:
    """Plant a placeholder with the case's shapes, export, and put the case's one node in its place."""
    (node,) = case.nodes
    pool = Node("hole", "nn.AvgPool2d", (Ref(next(iter(case.inputs))),), {"kernel_size": 3, "stride": 2, "padding": 1})
    proto = export(subject_of(plant(network, Model(case.inputs, (pool,), ("hole",)))), Config("onnx")).graph
    assert isinstance(proto, onnx.ModelProto)
    (hole,) = (
        n for n in proto.graph.node if any(a.name == "pads" and a.ints[0] for a in n.attribute) and "Av" in n.op_type
    )
    hole.CopyFrom(onnx.helper.make_node(node.label, hole.input, hole.output, **node.kwargs))
    onnx.save(proto, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append")
    parser.add_argument("--network", action="append")
    parser.add_argument(
        "--untimed", action="append", default=[], help="skip a network's check; its ratios count as infinite"
    )
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    networks = {name: build_seed(seed_spec(name)) for name in chosen.network or NETWORKS}
    rows, ratios, misses = [], [], 0
    for name, known in json.loads((CASES / "expected.json").read_text()).items():
        if not Verdict(known["verdicts"][environment()["tvm"]][0]).is_finding or name not in (chosen.case or [name]):
            continue
        flags = ["--route", known["route"], "--opt", "0", *(word for p in known["passes"] for word in ("--pass", p))]
        case = load(ModelSource(str(CASES / f"{name}.py"))).graph
        with tempfile.TemporaryDirectory() as scratch:
            (alone,) = timed("minimize", CASES / f"{name}.py", *flags, "--corpus", f"{scratch}/alone")[0]["findings"]
            row: list[object] = [name, alone["id"], alone["stage"], len(case.operators)]
            for label, network in networks.items():
                path = Path(scratch, label)
                if case.opsets:
                    plant_onnx(network, case, path)
                else:
                    path.write_bytes(crashfile.dumps(crashfile.Crash(plant(network, case))))
                checking = None if label in chosen.untimed else timed("check", path, *flags)[1]
                result, minimizing = timed("minimize", path, *flags, "--corpus", f"{path}.corpus")
                found = next((f for f in result["findings"] if f["id"] == alone["id"]), None)
                is_recovered = found and found["stage"] == alone["stage"] and found["nodes"] <= len(case.operators) + 1
                misses += not is_recovered
                ratios.append(minimizing / checking if checking else math.inf)
                others = f", +{len(result['findings']) - 1} other" * (len(result["findings"]) > 1)
                outcome = f"{found['nodes']} op{others}" if found and is_recovered else f"MISSED {result['findings']}"
                row.append(f"{outcome}; {minimizing:.0f} s" + (f" / {checking:.0f} s" if checking else ""))
        rows.append(row)
        print(row, flush=True)
    print(table(["case", "id", "stage", "operators", *networks], rows))
    print(f"\n{len(ratios) - misses} of {len(ratios)} recovered; {len({r[1] for r in rows})} ids, {len(rows)} cases")
    print(f"median of minimize / check: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
