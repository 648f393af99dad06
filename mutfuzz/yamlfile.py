"""Reading the YAML files that users write, with errors that name the file, the key and the fix."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mutfuzz.errors import MutfuzzError, unknown

Schema = TypeVar("Schema", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would let the last of two equal keys win in silence."""
        keys = [key.value for key, _ in node.value]
        for i, (key, _) in enumerate(node.value):
            if key.value in keys[:i]:
                raise yaml.MarkedYAMLError(problem=f"key {key.value!r} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise MutfuzzError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise MutfuzzError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise MutfuzzError(f"{path}: not YAML text; save it as UTF-8") from None
    if not isinstance(content, dict):
        raise MutfuzzError(f"{path}: {'the file is empty; ' * (content is None)}expected lines of `key: value`")
    return {str(key): value for key, value in content.items()}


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
