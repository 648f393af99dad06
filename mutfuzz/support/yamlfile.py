"""Reading the YAML files that users write, with errors that name the file, the key and the fix."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mutfuzz.support.errors import MutfuzzError, unknown

Schema = TypeVar("Schema", bound=BaseModel)


_TAG = "tag:yaml.org,2002:"
_PASTED_SPACES = re.compile(r"^[ \xa0-]+|[:,]\xa0+", re.MULTILINE)  # web pages have no-break spaces there
_NUMBERS = {
    "int": r"[-+]?(\d[\d_]*|0x[\da-fA-F]+)$",
    "float": r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?$|[-+]?\.(inf|Inf|INF)$",
}


class _Loader(yaml.SafeLoader):
    """Numbers are read as in flags. In PyYAML's YAML 1.1, `0042` is octal, `1:30` is 90, and `1e-5` is text."""

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0]:
            return tag
        if number := next((name for name, pattern in _NUMBERS.items() if re.match(pattern, value)), None):
            return _TAG + number
        return _TAG + "str" if tag.removeprefix(_TAG) in (*_NUMBERS, "timestamp", "value") else tag

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""), 16 if "x" in node.value else 10)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would let the last of two equal keys win in silence."""
        keys = [_spelling(key.value) for key, _ in node.value]
        for i, (key, _) in enumerate(node.value):
            if keys[i] in keys[:i]:
                raise yaml.MarkedYAMLError(problem=f"key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def _spelling(key: object) -> str:
    return str(key).replace("-", "_")


def _expand_paths(root: yaml.Node, keys: Collection[str]) -> None:
    """A path stays text even if it looks like a number, and `~` and `$NAME` mean what they do in a shell."""
    values = [value for key, value in root.value if key.value in keys] if isinstance(root, yaml.MappingNode) else []
    for value in values:
        for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if isinstance(node, yaml.ScalarNode) and node.tag != _TAG + "null":
                node.tag, node.value = _TAG + "str", os.path.expanduser(os.path.expandvars(node.value))
                if unset := re.search(r"\$\{?[A-Za-z_]\w*\}?", node.value):
                    raise yaml.MarkedYAMLError(problem=f"{unset[0]} is not set", problem_mark=node.start_mark)


def read_mapping(path: Path, paths: Collection[str] = ()) -> dict[str, Any]:
    """The keys that have a value, with `_` for `-`. `paths` are those that name files."""
    try:
        loader, content = _Loader(path.read_bytes()), None
        loader.buffer = _PASTED_SPACES.sub(lambda found: found[0].replace("\xa0", " "), loader.buffer)
        if root := loader.get_single_node():
            _expand_paths(root, paths)
            content = loader.construct_document(root)
    except OSError as error:
        raise MutfuzzError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise MutfuzzError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise MutfuzzError(f"{path}: not YAML text; save it as UTF-8") from None
    if not isinstance(content, dict):
        raise MutfuzzError(f"{path}: {'the file is empty; ' * (content is None)}expected lines of `key: value`")
    return {_spelling(key): value for key, value in content.items() if value is not None}


@contextlib.contextmanager
def labelled(label: object) -> Iterator[None]:
    """Turn an error about a flag into one about the key of a file, if there is a file."""
    try:
        yield
    except MutfuzzError as error:
        raise MutfuzzError(f"{label}: {str(error).removeprefix('--')}" if label else str(error)) from None


def validated(schema: type[Schema], content: dict[str, Any], label: object) -> Schema:
    with labelled(label):
        for key in content:
            if key not in schema.model_fields:
                raise MutfuzzError(unknown("key", key, schema.model_fields))
        try:
            return schema.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            given = "" if first["type"] == "missing" else f", not {first['input']!r}"
            raise MutfuzzError(f"{first['loc'][0]}: {first['msg'].lower()}{given}") from None
