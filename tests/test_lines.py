"""The lines that a finding names, for slips that are planted in a copy of TVM."""

import pytest
import torch
from torch import nn

from benchmarks.slips.edits import TVM, slips_in
from benchmarks.slips.rounds import sandbox_with
from mutfuzz.backends.choice import quick
from mutfuzz.model.config import Config
from tests.helpers import graph, real_defect, reduce

# Each slip is the first of its kind in its function.
CASES = {
    "converter": ("relax/frontend/torch/base_fx_graph_translator.py", "_hardsigmoid", "shifted constant"),
    "legalizer": ("relax/transform/legalize_ops/nn.py", "_nn_gelu", "shifted constant"),
    "kernel": ("topi/nn/elemwise.py", "leaky_relu", "flipped comparison"),
}
LAYERS = {"converter": nn.Hardsigmoid(), "legalizer": nn.GELU(), "kernel": nn.LeakyReLU(0.2)}


def slip_of(file, function, kind):
    slips = slips_in((TVM / file).read_text(), file)
    return next(slip for slip in slips if slip.function.endswith(function) and slip.kind == kind and slip.text != "1")


@pytest.fixture(scope="module")
def planted():
    with sandbox_with([slip_of(*case) for case in CASES.values()]) as sandbox:
        yield sandbox


@real_defect
@pytest.mark.parametrize("name", CASES)
def test_the_slips_line_is_among_the_likeliest(planted, name):
    slip = slip_of(*CASES[name])
    (finding,), _ = reduce(planted, graph(torch.neg, LAYERS[name]), quick(Config("fx")))
    assert (slip.file, slip.line) in [(line.file, line.line) for line in finding.lines]
    assert (finding.source.file, slip.function.endswith(finding.source.function)) == (slip.file, True)
    assert len(finding.lines) <= 3
