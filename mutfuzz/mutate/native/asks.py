"""The calls that together give every attribute and optional input of an ONNX operator."""

from onnx.defs import OpSchema

from mutfuzz.dialects.onnx.catalog import CONTROL, VERSIONS
from mutfuzz.mutate.recipe import Ask

SPELLINGS = frozenset(f"onnx.{name}" for name in VERSIONS)


def asks(spelling: str) -> list[Ask]:
    """The newest version first. One that changed only the types has the converter of the version before it."""
    operator = spelling.removeprefix("onnx.")
    versions = {_arguments(schema): opsets[0] for schema, opsets in VERSIONS[operator]}
    if operator in CONTROL:
        return [Ask(opset) for opset in versions.values()]
    return [Ask(opset, argument) for arguments, opset in reversed(versions.items()) for argument in ("", *arguments)]


def _arguments(schema: OpSchema) -> tuple[str, ...]:
    optional = (formal.name for formal in schema.inputs if formal.option == OpSchema.FormalParameterOption.Optional)
    return (*sorted(schema.attributes), *optional)
