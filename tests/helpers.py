import json
import random
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch
from torch import nn

from mutfuzz.backends.versions import environment
from mutfuzz.corpus.store import FILES, Corpus
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.finding import Entry
from mutfuzz.report.issue import Repro, script_of, write_cases
from mutfuzz.triage.minimize import Minimizer
from mutfuzz.triage.reduce.problem import Prober

CASES = Path(__file__).parent / "cases"
FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((CASES / "expected.json").read_text())
TVM = environment()["tvm"]
MUTFUZZ = [sys.executable, "-m", "mutfuzz"]

# For tests that lean on a defect of TVM, which another version may have fixed.
real_defect = pytest.mark.skipif(not TVM.startswith("0.27."), reason="uses defects of TVM 0.27")


class Lambda(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleDict(layers)

    def forward(self, x):
        return self.function(x, *self.layers.values())


def graph(*layers, shape=(1, 4, 7, 7)):
    torch.manual_seed(0)
    modules = [layer if isinstance(layer, nn.Module) else Lambda(layer) for layer in layers]
    return capture(nn.Sequential(*modules).eval(), (torch.randn(shape),))


def stored_corpus(folder):
    """A copy of the format fixture: one real finding, about `AvgPool2d(divisor_override=3)`."""
    return Corpus(shutil.copytree(FIXTURES / "v1" / "corpus", folder))


def entry(**changes):
    (finding,) = Corpus(FIXTURES / "v1" / "corpus").findings()
    return Entry(
        finding.model_copy(update={"private": False, "screened": True} | changes),
        {name: Path(finding.path, name).read_bytes() for name in FILES[1:]},
    )


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def write_issue(finding):
    return write_cases([Repro(finding, script_of(finding))])


def reduce(sandbox, model, config=None, entries=None, **known):
    entries = [] if entries is None else entries
    minimizer = Minimizer(Prober(sandbox), entries.append, **known)
    minimizer.run(Crash(model), config or Config())
    return [entry.finding for entry in entries], minimizer


def varied_corpus(folder, count):
    """Copies of the fixture that differ in all that ranking and filters look at. Their scripts are not to be run."""
    rng, original = random.Random(0), FIXTURES / "v1" / "corpus" / entry().finding.id
    document = json.loads((original / "finding.json").read_text())
    for i in range(count):
        is_wrong = rng.random() < 0.5
        changes = {
            "id": f"{rng.getrandbits(40):010x}",
            "title": f"case {i}",
            "history": ["seed resnet18, whole"],
            "nodes": rng.randint(1, 12),
            "ops": rng.sample(["Conv2d", "softmax", "count_nonzero", "Relu"], rng.randint(1, 2)),
            "component": rng.choice(["importer", "pass", "codegen"]),
            "culprit": rng.choice([None, "First", "Second", "Third"]),
            "status": rng.choice(["open", "open", "reported", "fixed"]),
            "verdict": "wrong-result" if is_wrong else "crash",
            "symptom": "values" if is_wrong else "raised",
            "config": document["config"] | {"opt": rng.choice([0, 3])},
            "patterns": [],  # so no rare argument lowers its severity
        }
        home = shutil.copytree(original, Path(folder, changes["id"]))
        (home / "finding.json").write_text(json.dumps(document | changes))
    return Corpus(folder)
