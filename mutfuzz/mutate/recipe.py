"""How a mutant is made, as a few numbers. The same recipe always gives the same mutant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator

from mutfuzz.inputs.source import parse_shape
from mutfuzz.yamlfile import read_mapping, validated

# Each mutation with how often it is drawn before the search has learnt anything.
MUTATIONS = {
    "insert": 8.0,
    "replace": 5.0,
    "argument": 6.0,
    "branch": 2.0,
    "dtype": 1.5,
    "inputs": 1.5,
    "sizes": 1.5,
    "skip": 1.0,
    "remove": 0.5,
    "duplicate": 0.5,
    "swap": 0.5,
    "weights": 0.5,
    "splice": 0.5,
    "parallel": 0.7,
    "identity": 0.5,
    "conv_norm": 0.5,
    "output": 0.5,
}
TAKE_FAMILY = ("insert", "replace", "branch")


class SeedSpec(BaseModel):
    """One file of `seeds/`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str  # torchvision/NAME, timm/NAME, a name of either, or a MODEL file
    shape: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)
    arguments: dict[str, Any] = {}
    channels_last: bool = False
    quantize: Literal[8, 16] | None = None
    pretrained: bool = False
    images: str | None = None
    trust_pickle: bool = False

    @field_validator("shape", mode="before")
    @classmethod
    def _as_the_flag(cls, shape: object) -> object:
        return parse_shape(shape) if isinstance(shape, str) else shape

    @field_validator("quantize", mode="before")
    @classmethod
    def _also_in_quotes(cls, bits: object) -> object:
        return int(bits) if isinstance(bits, str) and bits.isdecimal() else bits


@dataclass(frozen=True, slots=True)
class Step:
    mutation: str
    number: int
    family: str | None = None  # of the operator to bring in; drawn from `number` if not given


@dataclass(frozen=True, slots=True)
class Recipe:
    seed: str
    number: int  # picks the window
    whole: bool = False
    steps: tuple[Step, ...] = ()


def builtin_seeds() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    folder = package / "seeds" if (package / "seeds").is_dir() else package.parent / "seeds"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def seed_spec(name: str) -> SeedSpec:
    """A seed by its name, its YAML file, its model file, or a torchvision or timm name."""
    path = builtin_seeds().get(name, Path(name))
    if path.suffix.lower() in (".yaml", ".yml"):
        return validated(SeedSpec, read_mapping(path, paths=("model", "images")), path)
    return SeedSpec(model=name)
