"""The whole way through the real TVM, once, in as little time as it can take."""

import torch
from torch import nn

import mutfuzz


def test_a_small_network_is_compiled_correctly():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU()).eval()
    checked = mutfuzz.check((network, torch.randn(1, 2, 5, 5)), route="fx", opt=2)
    assert [result.verdict for result in checked.results] == ["pass"]
