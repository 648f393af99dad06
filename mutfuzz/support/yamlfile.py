"""Reading the YAML files that users write, with errors that name the file, the key and the fix."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import Reader
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from mutfuzz.support.errors import MutfuzzError, unknown

Schema = TypeVar("Schema", bound=BaseModel)

_TAG = "tag:yaml.org,2002:"
_SWITCH = re.compile("yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF")
_PASTED_SPACES = re.compile(r"^[ \xa0-]+|[:,]\xa0+", re.MULTILINE)  # web pages have no-break spaces there


class _Resolver(VersionedResolver):
    """Values have the types of YAML 1.2, except that `yes`, `no`, `on` and `off` are switches and a date is text.

    As text, the `no` of `arguments: {bias: no}` would reach a model's constructor and count as true.
    """

    processing_version = (1, 2)  # also under a `%YAML 1.1` line, where `0042` would be octal and `1:30` would be 90

    def resolve(self, kind: type[Node], value: str | None, implicit: tuple[bool, bool]) -> Any:
        is_unquoted_scalar = kind is ScalarNode and implicit[0]
        if is_unquoted_scalar and value and _SWITCH.fullmatch(value):
            return Tag(suffix=_TAG + "bool")
        tag = super().resolve(kind, value, implicit)
        return self.DEFAULT_SCALAR_TAG if tag in (_TAG + "timestamp", _TAG + "value") else tag


class _Constructor(SafeConstructor):
    def construct_mapping(self, node: MappingNode, deep: bool = False) -> Any:
        """Refuse a key that is given twice, even if it is spelled once with `-` and once with `_`."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                raise MarkedYAMLError(problem="a key must be a word", problem_mark=key.start_mark)
            if _spelling(key.value) in seen:
                raise MarkedYAMLError(problem=f"key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(_spelling(key.value))
        return super().construct_mapping(node, deep)


def _spelling(key: object) -> str:
    return str(key).replace("-", "_")


def _expand_paths(root: MappingNode, keys: Collection[str]) -> None:
    """A path stays text even if it looks like a number, and `~` and `$NAME` mean what they do in a shell."""
    for value in (value for key, value in root.value if isinstance(key, ScalarNode) and key.value in keys):
        for node in value.value if isinstance(value, SequenceNode) else [value]:
            if isinstance(node, ScalarNode) and node.tag != _TAG + "null":
                node.tag = _TAG + "str"
                node.value = os.path.expanduser(os.path.expandvars(node.value))
                if unset := re.search(r"\$\{?[A-Za-z_]\w*\}?", node.value):
                    raise MarkedYAMLError(problem=f"{unset[0]} is not set", problem_mark=node.start_mark)


def _load(data: bytes, paths: Collection[str]) -> Any:
    text = Reader(data).buffer.removesuffix("\0")  # the reader tells UTF-8 from UTF-16, and marks the end with a NUL
    text = _PASTED_SPACES.sub(lambda found: found[0].replace("\xa0", " "), text)
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Constructor = _Resolver, _Constructor
    try:
        root = yaml.compose(text)
    except AssertionError:  # the reader asserts that it knows the version
        raise MarkedYAMLError(problem="its %YAML line names a version other than 1.1 or 1.2") from None
    if isinstance(root, MappingNode):
        _expand_paths(root, paths)
    return None if root is None else yaml.constructor.construct_document(root)


def read_mapping(path: Path, paths: Collection[str] = ()) -> dict[str, Any]:
    """Return the file's keys that have a value, with `_` for `-`. `paths` lists the keys whose values name files."""
    try:
        content = _load(path.read_bytes(), paths)
    except OSError as error:
        raise MutfuzzError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise MutfuzzError(f"{path}{line}: {error.problem}") from None
    except YAMLError:
        raise MutfuzzError(f"{path}: not YAML text; save it as UTF-8") from None
    except ValueError as error:
        raise MutfuzzError(f"{path}: cannot read a number: {error}") from None
    if content is None:
        raise MutfuzzError(f"{path}: the file is empty; expected lines of `key: value`")
    if not isinstance(content, dict):
        raise MutfuzzError(f"{path}: expected lines of `key: value`")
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
