"""TVM's runtime through its stable C interface.

TVM's own Python bindings are compiled for one version of Python, and need further packages. A process runs one
case and ends, so nothing here is ever released.
"""

import ctypes
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DEVICE_TYPES = {"cpu": 1, "cuda": 2}
EXISTS, COMPUTE_VERSION, DEVICE_NAME = 0, 4, 5  # attributes of a device
_POOLED_ALLOCATOR = 2
_OBJECT_HEADER_BYTES = 24
# DLPack's codes for numpy's kinds. numpy has no bfloat16, and stores it as two bytes of no kind.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}


class Kind(IntEnum):
    NONE = 0
    INT = 1
    BOOL = 2
    FLOAT = 3
    POINTER = 4
    DATA_TYPE = 5
    DEVICE = 6
    RAW_TEXT = 8
    SMALL_TEXT = 11
    TEXT = 65
    FUNCTION = 68
    SHAPE = 69
    TENSOR = 70


class Value(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int32), ("small_length", ctypes.c_uint32), ("bits", ctypes.c_int64))

    def contents(self, structure: Any) -> Any:
        return structure.from_address(self.bits + _OBJECT_HEADER_BYTES)

    def text(self) -> str:
        if self.kind == Kind.SMALL_TEXT:
            return bytes(self)[8 : 8 + self.small_length].decode()
        return str(self.contents(_Span).read().decode())


class _Span(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))

    def read(self) -> bytes:
        return ctypes.string_at(self.data, self.size)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(Value), ctypes.c_int32, ctypes.POINTER(Value)
)


class TVMError(Exception):
    """Its text is `Kind: message`, as TVM's own bindings would print it."""


def _address(data: bytes) -> int:
    """Valid only while the caller holds on to `data`."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


class _Text(ctypes.Structure):
    """A span that keeps its bytes alive."""

    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


def _span(data: bytes) -> Any:
    return ctypes.byref(_Text(data, len(data)))


class Runtime:
    def __init__(self, libraries: Iterable[Path]) -> None:
        """The first of `libraries` is TVM's FFI library; each may need those before it."""
        self._ffi, *_ = [ctypes.CDLL(str(path), os.RTLD_GLOBAL) for path in libraries]
        self._callbacks: list[Any] = []

    def _check(self, status: int) -> None:
        if status:
            error = ctypes.c_void_p()
            self._ffi.TVMFFIErrorMoveFromRaised(ctypes.byref(error))
            parts = Value(bits=error.value).contents(_Span * 2)
            raise TVMError(": ".join(part.read().decode(errors="replace") for part in parts))

    def call(self, function: str | Value, *arguments: Value | int | bytes) -> Value:
        """A function is a value, or the name of a global one. Bytes are passed as text."""
        handle = ctypes.c_void_p(function.bits if isinstance(function, Value) else None)
        if isinstance(function, str):
            self._check(self._ffi.TVMFFIFunctionGetGlobal(_span(function.encode()), ctypes.byref(handle)))
        if not handle:
            raise TVMError(f"LookupError: TVM's runtime has no function {function}")
        packed, result = (Value * len(arguments))(), Value()
        for i, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                packed[i] = Value(Kind.RAW_TEXT, 0, _address(argument))
            else:
                packed[i] = argument if isinstance(argument, Value) else Value(Kind.INT, 0, argument)
        self._check(self._ffi.TVMFFIFunctionCall(handle, packed, len(arguments), ctypes.byref(result)))
        return result

    def attribute(self, device: str, which: int) -> Value:
        return self.call("runtime.GetDeviceAttr", DEVICE_TYPES[device], 0, which)

    def compile_with(self, compile_source: Callable[[str], bytes]) -> None:
        """TVM asks for a module's CUDA source to be compiled when it loads the module."""

        def answer(_: Any, arguments: Any, __: int, result: Any) -> int:
            try:
                binary = compile_source(arguments[0].text())
            except OSError as error:  # an exception cannot cross C
                self._ffi.TVMFFIErrorSetRaisedFromCStr(b"OSError", str(error).encode())
                return -1
            return int(self._ffi.TVMFFIBytesFromByteArray(_span(binary), result))

        self._callbacks.append(_Callback(answer))
        handle = ctypes.c_void_p()
        self._check(self._ffi.TVMFFIFunctionCreate(None, self._callbacks[-1], None, ctypes.byref(handle)))
        self._check(self._ffi.TVMFFIFunctionSetGlobal(_span(b"tvm_callback_cuda_compile"), handle, 1))

    def load(self, path: Path, device: str) -> Value:
        """The `main` function of a compiled model, in a virtual machine."""

        def member(module: Value, name: bytes) -> Value:
            return self.call("ffi.ModuleGetFunction", module, name, Value(Kind.BOOL, 0, False))

        machine = self.call(member(self.call("ffi.ModuleLoadFromFile", os.fsencode(path)), b"vm_load_executable"))
        devices = dict.fromkeys([device, "cpu"])  # shapes are computed on the CPU
        settings = [number for name in devices for number in (DEVICE_TYPES[name], 0, _POOLED_ALLOCATOR)]
        self.call(member(machine, b"vm_initialization"), *settings)
        return member(machine, b"main")

    def run(self, main: Value, inputs: Sequence[NDArray[Any]], device: str) -> list[NDArray[Any]]:
        return list(self._arrays(self.call(main, *(self._tensor(array, device) for array in inputs))))

    def _tensor(self, array: NDArray[Any], device: str) -> Value:
        shape = self.call("ffi.Shape", *array.shape)
        data_type = Value(Kind.DATA_TYPE, 0, _TYPE_CODES[array.dtype.kind] | 8 * array.itemsize << 8 | 1 << 16)
        place = Value(Kind.DEVICE, 0, DEVICE_TYPES[device])
        tensor = self.call("runtime.TVMTensorAllocWithScope", shape, data_type, place, Value())
        data = array.tobytes()
        self.call("runtime.TVMTensorCopyFromBytes", tensor, Value(Kind.POINTER, 0, _address(data)), len(data))
        return tensor

    def _arrays(self, value: Value) -> Iterator[NDArray[Any]]:
        if value.kind == Kind.TENSOR:
            tensor = value.contents(_Tensor)
            kind = next(kind for kind, code in _TYPE_CODES.items() if code == tensor.code)
            array = np.empty(tensor.shape[: tensor.rank], f"{kind}{(tensor.bits + 7) // 8}")
            self.call("runtime.TVMTensorCopyToBytes", value, Value(Kind.POINTER, 0, array.ctypes.data), array.nbytes)
            yield array
        elif value.kind == Kind.SHAPE:
            sizes = value.contents(_Span)
            yield np.frombuffer(ctypes.string_at(sizes.data, 8 * sizes.size), np.int64)
        elif value.kind in (Kind.INT, Kind.BOOL):
            yield np.array(value.bits, np.int64 if value.kind == Kind.INT else np.bool_)
        elif value.kind == Kind.FLOAT:
            yield np.array(value.bits, np.int64).view(np.float64)
        elif value.kind != Kind.NONE:
            for i in range(self.call("ffi.ArraySize", value).bits):
                yield from self._arrays(self.call("ffi.ArrayGetItem", value, i))
