"""The calls that together give every argument of an operator a value other than its default."""

import functools

from onnx.defs import OpSchema

from mutfuzz.dialects.onnx.catalog import CONTROL, VERSIONS
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.mutate.recipe import Ask

SPELLINGS = (*SPECS, *(f"onnx.{name}" for name in VERSIONS))


def is_onnx(spelling: str) -> bool:
    return spelling.startswith("onnx.")


@functools.cache
def asks(spelling: str) -> tuple[Ask, ...]:
    """The first asks for nothing in particular, and the last for a large size."""
    found = _of_onnx(spelling.removeprefix("onnx.")) if is_onnx(spelling) else _of_torch(spelling)
    return (*found, Ask(found[0].version, is_large=True))


def _of_torch(spelling: str) -> list[Ask]:
    found = []
    for version, spec in enumerate(SPECS[spelling]):
        found.append(Ask(version))
        for argument, domain in spec.optional.items():
            modes = [] if callable(domain) else [value for value in dict.fromkeys(domain) if isinstance(value, str)]
            has_only_modes = not callable(domain) and set(modes) == set(domain)
            found += [Ask(version, argument, mode) for mode in modes] if has_only_modes else [Ask(version, argument)]
    return found


def _of_onnx(operator: str) -> list[Ask]:
    """The newest version first. One that changed only the types has the converter of the version before it."""
    versions = {_arguments(schema): opsets[0] for schema, opsets in VERSIONS[operator]}
    if operator in CONTROL:
        return [Ask(opset) for opset in versions.values()]
    return [Ask(opset, argument) for arguments, opset in reversed(versions.items()) for argument in ("", *arguments)]


def _arguments(schema: OpSchema) -> tuple[str, ...]:
    optional = (formal.name for formal in schema.inputs if formal.option == OpSchema.FormalParameterOption.Optional)
    return (*sorted(schema.attributes), *optional)
