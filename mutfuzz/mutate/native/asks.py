"""The calls that together give every attribute and optional input of an ONNX operator."""

from onnx.defs import OpSchema

from mutfuzz.dialects.onnx.catalog import CONTROL, VERSIONS
from mutfuzz.mutate.recipe import Ask

SPELLINGS = frozenset(f"onnx.{name}" for name in VERSIONS)


def asks(spelling: str) -> list[Ask]:
    """Each version may have a converter of its own, and gets a call. Those with other arguments get one for each."""
    operator = spelling.removeprefix("onnx.")
    newest_first = [(opsets[0], _arguments(schema)) for schema, opsets in reversed(VERSIONS[operator])]
    by_arguments = {arguments: opset for opset, arguments in reversed(newest_first)}
    found = [Ask(opset) for opset, _ in newest_first]
    if operator not in CONTROL:
        found += [Ask(opset, argument) for arguments, opset in reversed(by_arguments.items()) for argument in arguments]
    return list(dict.fromkeys(found))


def _arguments(schema: OpSchema) -> tuple[str, ...]:
    optional = (formal.name for formal in schema.inputs if formal.option == OpSchema.FormalParameterOption.Optional)
    return (*sorted(schema.attributes), *optional)
