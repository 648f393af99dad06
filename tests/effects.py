"""Models that do more than return something, each with its inputs."""

import torch
from torch import nn

from mutfuzz.dialects.any import adopt

WIDE = 2**58 + torch.arange(12).reshape(4, 3)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Backup(nn.Module):
    def forward(self, saved, live):
        saved[0:] = live[0:]
        live.mul_(3)
        return live.sum(1)


class Cached(nn.Module):
    def forward(self, cache, x):
        cache[2] = x
        return x.tanh()


class Overlapping(nn.Module):
    def forward(self, whole, window):
        whole.mul_(2)
        return window[1], whole.sum(0)


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(4, 3))

    def forward(self, x):
        y = x + self.total
        self.total.add_(x)
        return y


class Counting(nn.Module):
    """Its state is no tensor."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class StaleScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(normal(3) + 2)
        self.register_buffer("scale", normal(3))

    def forward(self, x):
        y = (x * self.scale.exp() * self.weight).sin()
        with torch.no_grad():
            self.scale.copy_(x.detach().mean(0))
        return y


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def of(function, x=None):
    return Function(function), (normal(4, 3) if x is None else x,)


def graph_of(pair):
    return adopt(pair, "model").graph


def backup():
    return Backup(), (torch.zeros(5, 3), normal(5, 3))


def cached():
    return Cached(), (torch.zeros(5, 4), normal(4))


def overlapping():
    whole = normal(6, 4)
    return Overlapping(), (whole, whole[2:])


def streaming():
    return Streaming(), (normal(4, 3),)


def counting():
    return Counting(), (normal(4, 3),)


def stale_scale():
    return StaleScale(), (normal(4, 3).requires_grad_(),)
