"""What a campaign is asked to do, from flags, a YAML file or Python."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf, PositiveInt

from mutfuzz.backends import choice
from mutfuzz.backends.choice import Choice
from mutfuzz.model import own_pass
from mutfuzz.mutate.aims import aim_at
from mutfuzz.mutate.recipe import QUICK_SEEDS, SeedSpec, builtin_seeds, seed_spec
from mutfuzz.runner.sandbox import Limits
from mutfuzz.support.errors import MutfuzzError, unknown
from mutfuzz.support.units import parse_duration, parse_size
from mutfuzz.support.yamlfile import labelled, read_mapping, validated

DEFAULT_CORPUS, DEFAULT_WORKDIR = "corpus", ".mutfuzz"
_CHANGE_SECONDS = 300  # someone waits for the verdict on a change


def _many(value: Any) -> Any:
    items = list(value) if isinstance(value, list | tuple) else [value]
    return [
        json.dumps(item) if isinstance(item, dict) else str(item) if isinstance(item, Path) else item for item in items
    ]


Many = BeforeValidator(_many)
UsersPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)))]


class Settings(BaseModel):
    """The keys are the flags of `mutfuzz fuzz`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time: Annotated[float, BeforeValidator(parse_duration)] | None = None
    tests: PositiveInt | None = None
    jobs: PositiveInt | None = None
    seed: int | None = None
    model: Annotated[list[str], Many] = []
    op: Annotated[list[str], Many] = []
    corpus: UsersPath = Path(DEFAULT_CORPUS)
    workdir: UsersPath = Path(DEFAULT_WORKDIR)
    scheduler: str | None = None
    base: str | None = Field(None, min_length=1)
    summary: UsersPath | None = None
    fail_on_new: bool = False
    choice: InstanceOf[Choice] = Choice()  # the configurations, whose keys stand beside these
    whole_share: float = Field(0.05, ge=0, le=1)
    guided: bool = True
    timeout: Annotated[float, BeforeValidator(lambda v: parse_duration(v, "--timeout"))] = Limits.seconds
    memory: Annotated[int, BeforeValidator(lambda v: parse_size(v, "--memory"))] = Limits.memory
    pretrained: bool = False
    images: str | None = None
    trust_pickle: bool = False

    def seeds(self) -> dict[str, SeedSpec]:
        options = {key: value for key in ("pretrained", "images", "trust_pickle") if (value := getattr(self, key))}
        names = self.model or (QUICK_SEEDS if self.is_focused else builtin_seeds())
        return {name: seed_spec(name).model_copy(update=options) for name in names}

    @property
    def is_focused(self) -> bool:
        return bool(self.base or self.choice.own_passes)

    @property
    def is_public(self) -> bool:
        """Whether no mutant can hold anything of the user's. One seed's layers are spliced into the others."""
        return not any(spec.is_users for spec in self.seeds().values())


def load_settings(file: str | Path | None, options: dict[str, Any]) -> Settings:
    """The file's settings, overridden by the options that are set."""
    content = {}
    if file:
        content = read_mapping(
            Path(file), paths=("model", "corpus", "workdir", "images", "base", "summary", "pass", "passes")
        )
        if "pass" in content:
            content["passes"] = content.pop("pass")
        if "schedule" in content:  # a folder or a function may be relative to the file
            places = {value: Path(file).parent / str(value) for value in _many(content["schedule"])}
            is_there = {value: place.is_dir() or own_pass.is_own(str(value)) for value, place in places.items()}
            content["schedule"] = [str(place) if is_there[value] else value for value, place in places.items()]
        _validated(content, file)
    given = {key: value for key, value in options.items() if value is not None and value != [] and value != ()}
    if isinstance(given.get("base"), os.PathLike):
        given["base"] = os.fspath(given["base"])
    content |= given
    has_no_end = "base" in content and not {"time", "tests"} & content.keys()
    return _validated(content | {"time": _CHANGE_SECONDS} if has_no_end else content, None)


def _validated(content: dict[str, Any], label: object) -> Settings:
    keys = choice.keys()
    with labelled(label):
        if stray := [key for key in content if key == "choice" or key not in (*keys, *Settings.model_fields)]:
            raise MutfuzzError(unknown("key", stray[0], {*keys, *Settings.model_fields} - {"choice"}))
        chosen = Choice.of(**{key: _many(content[key]) for key in keys if key in content})
    settings = validated(
        Settings, {key: content[key] for key in content if key not in keys} | {"choice": chosen}, label
    )
    with labelled(label):
        for name in settings.op:
            aim_at(name)
        if settings.summary and not settings.summary.absolute().parent.is_dir():
            raise MutfuzzError(f"--summary: {settings.summary}: its folder does not exist")
    return settings
