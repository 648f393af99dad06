import pytest
import torch
from torch import nn

from mutfuzz.dialects.any import adopt, subject_of
from mutfuzz.model.config import Config
from mutfuzz.runner.remote import jobs
from tests.helpers import Lambda, graph

X = torch.rand(1, 4, 6, 7, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("net", "axes"),
    [
        (nn.Conv2d(4, 2, 3), [0, 2, 3]),
        (nn.Linear(7, 2), [0, 2]),
        (Lambda(lambda x: x.expand(2, -1, -1, -1)), [2, 3]),
        (Lambda(torch.squeeze), [2, 3]),
        (Lambda(lambda x: x.reshape(24, 7)), []),
    ],
)
def test_only_sizes_that_the_model_leaves_free_are_symbolic(net, axes):
    assert list(adopt((net, [X]), "model").axes[0]) == axes


def test_inputs_of_one_size_grow_together_and_are_left_as_they_were():
    class Both(nn.Module):
        def forward(self, x, y):
            return x.add_(y)

    x = X.clone()
    first, second = adopt((Both(), [x, X]), "model").axes
    assert first == second == {0: "axis0_1", 2: "axis2_6", 3: "axis3_7"}
    assert torch.equal(x, X)


def test_an_onnx_file_is_asked_too(sandbox):
    lowered = sandbox.call(jobs.lowered, graph(nn.Linear(7, 2)), Config("onnx"))
    assert list(subject_of(lowered).axes[0]) == [0, 2]


@pytest.mark.parametrize("route", ["fx", "export"])
def test_a_pinned_size_raises_no_alarm(sandbox, route):
    model = graph(lambda x: x.expand(3, -1, -1, -1), shape=(1, 4, 6, 7))
    assert not sandbox.test(model, Config(route, dynamic=True)).verdict.is_finding
