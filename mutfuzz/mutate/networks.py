"""Small networks of the kinds that neither torchvision nor timm has. Each comes with inputs that suit it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mutfuzz.support.errors import MutfuzzError, unknown

PREFIX = "mutfuzz/"
Example = tuple[nn.Module, tuple[Tensor, ...]]


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        layers = (self.query, self.key, self.value)
        q, k, v = (layer(x).unflatten(-1, (self.heads, self.size)).transpose(1, 2) for layer in layers)
        weights = (q @ k.transpose(-1, -2) / math.sqrt(self.size) + bias).softmax(-1)
        x = self.first_norm(x + self.out((weights @ v).transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.feed(x))  # type: ignore[no-any-return]


class TextEncoder(nn.Module):
    """As BERT, with a padding mask and a sentence embedding."""

    def __init__(self, vocabulary: int, length: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width, padding_idx=0), nn.Embedding(length, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(_EncoderLayer(width, heads) for _ in range(depth))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(tokens) + self.positions(mask.cumsum(1) - 1))
        kept = mask.to(torch.float32)
        for layer in self.layers:
            x = layer(x, (1.0 - kept[:, None, None, :]) * -10000.0)
        pooled = (x * kept.unsqueeze(-1)).sum(1) / kept.sum(1, keepdim=True).clamp(min=1e-9)
        return F.normalize(pooled, dim=-1)


def text_encoder(vocabulary: int = 60, length: int = 12, width: int = 32, heads: int = 4, depth: int = 2) -> Example:
    mask = (torch.arange(length) < torch.tensor([[length], [length // 2 + 1]])).long()
    tokens = torch.randint(1, vocabulary, mask.shape) * mask
    return TextEncoder(vocabulary, length, width, heads, depth), (tokens, mask)


class Decoder(nn.Module):
    """One block as in Llama: rotary embeddings, grouped-query attention, and a cache of keys and values."""

    frequencies: Tensor

    def __init__(self, vocabulary: int, width: int, heads: int, groups: int) -> None:
        super().__init__()
        self.heads, self.groups, self.size = heads, groups, width // heads
        self.words = nn.Embedding(vocabulary, width)
        self.first_norm, self.second_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, groups * self.size, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, 2 * width, bias=False) for _ in range(2))
        self.down, self.head = nn.Linear(2 * width, width, bias=False), nn.Linear(width, vocabulary, bias=False)
        self.register_buffer("frequencies", 10000.0 ** -(torch.arange(0, self.size, 2) / self.size))

    def _rotated(self, x: Tensor, angles: Tensor) -> Tensor:
        half = self.size // 2
        return x * angles.cos() + torch.cat([-x[..., half:], x[..., :half]], -1) * angles.sin()

    def forward(self, tokens: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        x = self.words(tokens)
        normed = self.first_norm(x)
        q, k, v = (f(normed).unflatten(-1, (-1, self.size)).transpose(1, 2) for f in (self.query, self.key, self.value))
        angles = (positions.unsqueeze(-1).to(torch.float32) * self.frequencies).repeat(1, 2)
        keys, values = torch.cat([keys, self._rotated(k, angles)], 2), torch.cat([values, v], 2)
        k, v = (shared.repeat_interleave(self.heads // self.groups, 1) for shared in (keys, values))
        is_visible = torch.arange(keys.shape[2]) <= positions.unsqueeze(-1)
        attended = F.scaled_dot_product_attention(self._rotated(q, angles), k, v, attn_mask=is_visible)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        normed = self.second_norm(x)
        x = x + self.down(F.silu(self.gate(normed)) * self.up(normed))
        return self.head(x[:, -1]), keys, values


def decoder(vocabulary: int = 60, width: int = 32, heads: int = 4, groups: int = 2, past: int = 5) -> Example:
    tokens, cache = torch.randint(vocabulary, (1, 3)), torch.randn(2, 1, groups, past, width // heads)
    return Decoder(vocabulary, width, heads, groups), (tokens, past + torch.arange(3), cache[0], cache[1])


class Recurrent(nn.Module):
    """As in speech recognition: a convolution over time, a bidirectional LSTM and a GRU."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(features, width, 3, stride=2, padding=1)
        self.lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.gru, self.head = nn.GRU(2 * width, width, batch_first=True), nn.Linear(width, 10)

    def forward(self, frames: Tensor) -> Tensor:
        x = F.relu(self.conv(frames)).transpose(1, 2)
        return F.log_softmax(self.head(self.gru(self.lstm(x)[0])[0]) * 8, -1)


def recurrent(features: int = 8, width: int = 8, length: int = 8) -> Example:
    return Recurrent(features, width), (torch.randn(1, features, length) * 3,)


class DetectionHead(nn.Module):
    """As in YOLO: two levels of features are joined, boxes are decoded on a grid, and the best are kept."""

    cells: Tensor

    def __init__(self, channels: int, classes: int, side: int) -> None:
        super().__init__()
        self.classes = classes
        self.lateral, self.mix = nn.Conv2d(2 * channels, channels, 1), nn.Conv2d(2 * channels, channels, 3, padding=1)
        self.norm, self.predict = nn.GroupNorm(4, channels), nn.Conv2d(channels, 4 + classes, 1)
        self.register_buffer("cells", torch.cartesian_prod(torch.arange(side), torch.arange(side)).float())

    def forward(self, fine: Tensor, coarse: Tensor) -> tuple[Tensor, ...]:
        x = torch.cat([fine, F.interpolate(self.lateral(coarse), scale_factor=2.0)], 1)
        rows = self.predict(F.silu(self.norm(self.mix(x)))).flatten(2).permute(0, 2, 1)
        offsets, sizes, logits = rows.split([2, 2, self.classes], -1)
        centres, extents = offsets.sigmoid() * 2 - 0.5 + self.cells, sizes.clamp(max=4.0).exp()
        boxes = torch.cat([centres - extents / 2, centres + extents / 2], -1)
        scores, labels = logits.sigmoid().max(-1)
        best, places = scores.topk(5)
        return boxes.gather(1, places.unsqueeze(-1).expand(-1, -1, 4)), best, labels.gather(1, places)


def detection_head(channels: int = 16, classes: int = 3, side: int = 8) -> Example:
    features = torch.randn(1, channels, side, side), torch.randn(1, 2 * channels, side // 2, side // 2)
    return DetectionHead(channels, classes, side), features


_BY_NAME: dict[str, Callable[..., Example]] = {
    PREFIX + f.__name__: f for f in (text_encoder, decoder, recurrent, detection_head)
}


def build(name: str, arguments: Mapping[str, Any]) -> Example:
    if name not in _BY_NAME:
        raise MutfuzzError(f"{name}: {unknown('network', name, _BY_NAME)}")
    network, inputs = _BY_NAME[name](**arguments)
    return network.eval(), inputs
