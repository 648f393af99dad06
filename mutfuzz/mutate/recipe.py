"""How a mutant is made, as a few numbers. The same recipe always gives the same mutant."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, TypeAdapter, field_validator

from mutfuzz.inputs.source import file_and_function, parse_shape
from mutfuzz.model.matches import Tree
from mutfuzz.support.yamlfile import read_mapping, validated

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
# The same for those that grow what an optimizer matches. A backend's `FEEDS` say which of its steps each one is for.
PATTERNS = {
    "product_chain": 2.0,
    "product_of_sum": 1.0,
    "product_of_gather": 0.7,
    "product_of_transpose": 0.5,
    "parallel_products": 2.0,
    "joined_transposes": 0.4,
    "moves": 1.5,
    "twins": 0.6,
    "constants": 1.0,
    "temporaries": 2.0,
    "convolution": 4.0,
    "normalized_convolution": 0.6,
    "heavy": 2.5,
    "derived_sizes": 0.4,
    "curves": 0.4,
    "attention": 1.0,
    "norm_parts": 3.0,
    "activation_parts": 2.0,
    "convolution_neighbours": 4.0,
    "product_neighbours": 3.0,
    "quantized": 4.0,
    "transposed": 4.0,
    "peepholes": 3.0,
}
# What only a PyTorch model undergoes. A backend's `ABOUT` may add those for what it promises besides outputs.
TORCH_MUTATIONS = {"wide_integers": 0.7}
# What only an ONNX graph can undergo, and what only it can begin with.
NATIVE_MUTATIONS = {"operand": 3.0, "opset": 1.5, "subgraph": 0.7}
NATIVE_PATTERNS = {"operator": 9.0, "shape_arithmetic": 1.0, "disputed_operator": 30.0}
# These are never drawn. A search asks for one call of an operator, or for a tree of calls that a pass matches.
CALL, GROW = "call", "grow"
# The seeds that are built in a moment.
QUICK_SEEDS = ("mobilenet_v3_small", "resnet18", "squeezenet", "text_encoder", "recurrent", "detection_head")
TAKE_FAMILY = ("insert", "replace", "branch", "operator", "disputed_operator")


class SeedSpec(BaseModel):
    """One file of `seeds/`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str  # torchvision/NAME, timm/NAME, a name of either, mutfuzz/NAME, or a MODEL file
    shape: tuple[PositiveInt, ...] | None = Field(default=None, min_length=1)
    arguments: dict[str, Any] = {}
    channels_last: bool = False
    quantize: Literal[8, 16] | None = None
    convert: Literal["qdq", "qoperator", "keras"] | None = None  # makes an ONNX graph of a PyTorch model
    pretrained: bool = False
    images: str | None = None
    trust_pickle: bool = False

    @property
    def is_a_file(self) -> bool:
        return file_and_function(self.model, "")[0].exists()

    @property
    def is_users(self) -> bool:
        """Whether it is made of a user's own model or pictures."""
        return self.is_a_file or self.images is not None

    @property
    def is_native(self) -> bool:
        """Whether it is an ONNX graph, as far as can be told without running a user's code."""
        return self.convert is not None or self.model.lower().endswith(".onnx")

    @field_validator("shape", mode="before")
    @classmethod
    def _as_the_flag(cls, shape: object) -> object:
        return parse_shape(shape) if isinstance(shape, str) else shape

    @field_validator("quantize", mode="before")
    @classmethod
    def _also_in_quotes(cls, bits: object) -> object:
        return int(bits) if isinstance(bits, str) and bits.isdecimal() else bits


class Ask(NamedTuple):
    """What the one call of a mutant has to have."""

    version: int = 0  # an ONNX opset, or the position of a PyTorch spelling's entry among those of that name
    argument: str = ""  # one that is not at its default
    value: str = ""  # of that argument, if it selects a mode
    is_large: bool = False  # one of its sizes is


@dataclass(frozen=True, slots=True)
class RecipeStep:
    mutation: str
    number: int
    family: str | None = None  # of the operator to bring in; drawn from `number` if not given
    detail: Ask | Tree | None = None  # for `CALL` and `GROW`


@dataclass(frozen=True, slots=True)
class Recipe:
    seed: str
    number: int  # picks the window
    whole: bool = False
    steps: tuple[RecipeStep, ...] = ()
    native: bool = False  # the seed is an ONNX graph, or is exported to one before it is mutated
    aim: str | None = None  # the operator that the mutant has to contain, as in `Node.op`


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


_DETAILS = TypeAdapter[Ask | Tree](Ask | Tree)


def dump_recipe(recipe: Recipe) -> list[Any]:
    steps = [[step.mutation, step.number, step.family, *filter(None, [step.detail])] for step in recipe.steps]
    return [recipe.seed, recipe.number, recipe.whole, steps, recipe.native, recipe.aim]


def load_recipe(saved: Sequence[Any]) -> Recipe:
    steps = tuple(
        RecipeStep(mutation, number, family, *map(_DETAILS.validate_python, detail))
        for mutation, number, family, *detail in saved[3]
    )
    return Recipe(saved[0], saved[1], saved[2], steps, *saved[4:])
