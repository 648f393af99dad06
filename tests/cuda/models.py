"""Small models for CUDA. Those with a defect show it in TVM 0.27."""

import contextlib
import functools
import tempfile
from pathlib import Path
from unittest import mock

import torch
from torch import nn

from mutfuzz import api
from mutfuzz.inputs import crashfile
from tests.helpers import graph


def healthy():
    return graph(nn.Tanh(), nn.Softmax(-1), shape=(2, 5))


def bias_added_twice():
    return graph(nn.Linear(1, 1), shape=(9, 1))


def writes_past_its_output():
    return graph(nn.Conv2d(8, 8, 1, bias=False), shape=(1, 8, 1, 1))


def power_of_a_negative_number():
    return graph(lambda x: torch.pow(x, 2), shape=(6,))


def left_unscheduled():
    return graph(nn.AdaptiveAvgPool2d(5), shape=(1, 3, 3, 3))


def saved(model, path):
    path.write_bytes(crashfile.dumps(crashfile.Crash(model)))
    return path


_WAYS = {bias_added_twice: ("onnx", 2), writes_past_its_output: ("onnx", 0), power_of_a_negative_number: ("export", 0)}
_corpora = tempfile.TemporaryDirectory()


@functools.cache
def finding_of(sandbox, make):
    """What `minimize` makes of one of the models above on the emulator, in a corpus of its own."""
    (route, opt), folder = _WAYS[make], Path(_corpora.name, make.__name__)
    folder.mkdir()
    path = saved(make(), folder / "model.pt")
    with mock.patch.object(api, "Sandbox", lambda *_, **__: contextlib.nullcontext(sandbox)):
        result = api.minimize(path, route=route, opt=opt, target="cuda", device="emulated", corpus=folder / "corpus")
    (finding,) = result.findings
    return finding
