import json
import shutil
import sys
import time
from pathlib import Path

import pytest
import torch
from torch import nn

from mutfuzz.backends.versions import environment
from mutfuzz.config import Config
from mutfuzz.corpus.store import FILES, Corpus
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.finding import Entry
from mutfuzz.inputs.crashfile import Crash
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
        finding.model_copy(update=changes), {name: Path(finding.path, name).read_bytes() for name in FILES[1:]}
    )


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def reduce(sandbox, model, config=None, **known):
    entries = []
    minimizer = Minimizer(Prober(sandbox), entries.append, **known)
    minimizer.run(Crash(model), config or Config())
    return [entry.finding for entry in entries], minimizer
