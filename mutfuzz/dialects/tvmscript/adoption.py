"""From a user's `IRModule` or `PrimFunc` to a subject, with random inputs for those that are not given."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mutfuzz.dialects.tvmscript import parsing
from mutfuzz.dialects.tvmscript.relax import reader as graphs
from mutfuzz.dialects.tvmscript.subject import Meaning, ScriptSubject
from mutfuzz.dialects.tvmscript.tir import loops, stages, tree
from mutfuzz.dialects.tvmscript.tir import reader as kernels
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.dialects.tvmscript.tir.tree import Buffer
from mutfuzz.model.limits import check_shape
from mutfuzz.model.literals import to_tensor
from mutfuzz.support.errors import MutfuzzError, Rejected, unknown
from mutfuzz.support.log import dropping

_SIZES = (7, 5, 3, 6)  # for symbolic sizes. Odd ones leave a remainder when a loop is split.
_INTEGERS = ((-4, 5), (1, 5), (0, 2), (0, 1))  # ranges, for data, then divisors, then indices


def adopt(net: Any, inputs: object, label: str) -> ScriptSubject:
    mod = parsing.with_main(net, label)
    parameters, main = _parameters(mod, label), mod["main"]
    names = {str(var.name): parameter.name for var, parameter in zip(main.params, parameters, strict=True)}
    given = _given(inputs, names, label)
    meaning = _of_a_kernel(main, parameters, given, label) if parsing.is_a_kernel(mod) else Meaning(parameters)
    candidates = list(_inputs(meaning.parameters, given, label))
    try:
        if meaning.signature is None:
            meaning.model = graphs.read(mod, candidates[0])
        elif meaning.kernel:
            with dropping("the kernel has no graph", NotImplementedError):
                meaning.model = stages.as_graph(meaning.kernel, meaning.signature, candidates[0])
    except NotImplementedError as error:
        meaning.beyond = str(error)
    subjects = [ScriptSubject(mod, tensors, meaning=meaning) for tensors in candidates]
    return next(filter(_has_a_finite_result, subjects if subjects[1:] else ()), subjects[0])


def _has_a_finite_result(subject: ScriptSubject) -> bool:
    with dropping("the model does not take these inputs", Rejected):
        return all(bool(y.double().isfinite().all()) for y in subject.run(subject.inputs))
    return False


def _parameters(mod: Any, label: str) -> tuple[Buffer, ...]:
    reader, parameters = kernels.Reader(), []
    for var in mod["main"].params:
        try:
            if parsing.is_a_kernel(mod):
                parameters.append(reader.buffer(var))
            else:
                name, kind = reader.name(var), graphs.tensor_type(var.ty, reader)
                parameters.append(Buffer(name, kind.dtype, kind.shape))
        except NotImplementedError:
            wanted = "a tensor with a shape and a type such as float32 or int8"
            raise MutfuzzError(f"{label}: the parameter {var.name} is a {var.ty}, and mutfuzz needs {wanted}") from None
    return tuple(parameters)


def _of_a_kernel(main: Any, parameters: tuple[Buffer, ...], given: Mapping[str, Tensor], label: str) -> Meaning:
    """Of a kernel that cannot be read, every buffer is an input and an output."""
    try:
        kernel = kernels.read(main)
    except NotImplementedError as error:
        buffers = tuple(position for position, parameter in enumerate(parameters) if not parameter.is_scalar)
        return Meaning(parameters, Signature(parameters, tuple(range(len(parameters))), buffers), beyond=str(error))
    signature = Signature.of(kernel, given)
    if not signature.outputs:
        raise MutfuzzError(f"{label}: the kernel writes to none of its parameters, so it has no result")
    taken = tuple(parameters[position] for position in signature.inputs)
    if {var.name for var in tree.symbols_in(parameters)} - {var.name for var in tree.symbols_in(taken)}:
        signature = Signature.of(
            kernel, [parameter.name for parameter in parameters]
        )  # an output has a size of its own
    return Meaning(tuple(parameters[position] for position in signature.inputs), signature, kernel)


def _given(inputs: object, names: Mapping[str, str], label: str) -> dict[str, Tensor]:
    if not isinstance(inputs, Mapping):
        items = inputs if isinstance(inputs, tuple | list) else (inputs,)
        if len(items) > len(names):
            raise MutfuzzError(f"{label} gives {len(items)} inputs, but the model takes {len(names)}")
        inputs = dict(zip(names, items, strict=False))
    given = {}
    for name, value in inputs.items():
        if name not in names:
            raise MutfuzzError(f"{label}: {unknown('input', name, names)}")
        array = value.numpy() if hasattr(value, "numpy") and not isinstance(value, Tensor) else value
        given[names[name]] = array.detach() if isinstance(array, Tensor) else to_tensor(np.asarray(array))
    return given


def symbolic_sizes(parameters: Sequence[Buffer], known: Mapping[str, int]) -> dict[str, int]:
    names = (var.name for var in tree.symbols_in(tuple(parameters)))
    return dict(zip(names, itertools.cycle(_SIZES), strict=False)) | dict(known)


def _inputs(parameters: Sequence[Buffer], given: Mapping[str, Tensor], label: str) -> Iterator[tuple[Tensor, ...]]:
    """Several sets of them, unless all are given. The later ones suit models that take roots or indices."""
    own = [parameter for parameter in parameters if parameter.name in given]
    for parameter in own:
        if given[parameter.name].dim() != len(parameter.shape):
            shape = tuple(given[parameter.name].shape)
            raise MutfuzzError(f"{label}: {parameter.name} has the shape {shape}, not {len(parameter.shape)} axes")
    sizes = symbolic_sizes(parameters, loops.symbols_of(own, [given[parameter.name] for parameter in own]))
    generator = torch.Generator().manual_seed(0)

    def values(parameter: Buffer, low: int, high: int) -> Tensor:
        shape, dtype = loops.shape_of(parameter.shape, sizes), getattr(torch, parameter.dtype)
        check_shape(label, shape)
        if (x := given.get(parameter.name)) is not None:
            if tuple(x.shape) != shape:
                raise MutfuzzError(f"{label}: {parameter.name} has the shape {tuple(x.shape)}; the model takes {shape}")
        elif parameter.name in sizes:
            x = torch.tensor(sizes[parameter.name])
        elif dtype.is_floating_point:
            x = torch.randn(shape, generator=generator) if low < 0 else torch.rand(shape, generator=generator) + 0.01
        else:
            x = torch.randint(
                low if dtype.is_signed else 0, high if dtype != torch.bool else 2, shape, generator=generator
            )
        return x.to(dtype).contiguous()

    for low, high in _INTEGERS if len(own) < len(parameters) else _INTEGERS[:1]:
        yield tuple(values(parameter, low, high) for parameter in parameters)
