"""The launcher for other processors. Every compiled function runs in a guest process, which `guest.c` serves.

The virtual machine stays in this process, and so does whatever a function calls in TVM's runtime, such as sorting.
"""

import contextlib
import ctypes
import functools
import os
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from .launching import function_names

GUEST = Path(__file__).with_name("guest.c").read_text(encoding="utf-8")
NONE, INTEGER, BOOLEAN, REAL, TENSOR, TEXT = 0, 1, 2, 3, 7, 8  # as TVM numbers the types of values
RAISE = 2  # what the guest says, besides 0 for a return and 1 for a call
FAULT = 99  # its exit status after a bad access
DTYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}


@tvm.error.register_error
class GuestFault(RuntimeError):
    """A function has ended the guest."""


def words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def block(data: bytes) -> bytes:
    return words(len(data)) + data


def bytes_of(tensor: Any) -> Any:
    size = int(np.prod(tensor.shape)) * tensor.dtype.itemsize
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(tensor.data_ptr() or 0))


def scalar(value: Any) -> bytes:
    if type(value) not in (type(None), bool, int, float):
        raise NotImplementedError(f"the device lacks arguments of the type {type(value).__name__}")
    if isinstance(value, float):
        return struct.pack("qd", REAL, value)
    return words(NONE if value is None else BOOLEAN if isinstance(value, bool) else INTEGER, value or 0)


def compiled(compiler: str, write_source: Any, name: str, *options: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_source(f"{folder}/{name}")
        subprocess.run([compiler, f"{folder}/{name}", *options, "-o", f"{folder}/result"], check=True)
        return Path(folder, "result").read_bytes()


class Guest:
    def __init__(self, compiler: str, emulator: tuple[str, ...]) -> None:
        program = os.memfd_create("guest")  # a process that is killed leaves no file behind
        os.write(
            program, compiled(compiler, lambda path: Path(path).write_text(GUEST), "a.c", "-w", "-rdynamic", "-ldl")
        )
        self.command = [*emulator, f"/proc/{os.getpid()}/fd/{program}"]
        subprocess.run(self.command, input=b"", check=True)
        self.process: Any = None
        self.library = b""  # that the process has

    def read(self, size: int) -> bytes:
        data: bytes = self.process.stdout.read(size)
        if len(data) == size:
            return data
        if self.process.wait() == FAULT:
            raise GuestFault("out-of-bounds access")
        raise NotImplementedError(f"the device lacks an instruction: it ended with status {self.process.wait()}")

    def number(self) -> int:
        return int(struct.unpack("q", self.read(8))[0])

    def value(self) -> Any:
        kind, bits = self.number(), self.read(8)
        if kind == TEXT:
            return self.read(self.number()).decode()
        if kind == TENSOR:
            code, width, shape = self.number(), self.number(), np.frombuffer(self.read(self.number()), "int64")
            tensor = tvm.runtime.empty(shape.tolist(), f"{DTYPES[code]}{width}" if code in DTYPES else "bool")
            bytes_of(tensor)[:] = np.frombuffer(self.read(self.number()), "uint8")
            return tensor
        if kind not in (NONE, INTEGER, BOOLEAN, REAL):
            raise NotImplementedError(f"the device lacks calls of the runtime with a value of type {kind}")
        return None if kind == NONE else struct.unpack_from({INTEGER: "q", BOOLEAN: "?", REAL: "d"}[kind], bits)[0]

    def send(self, *parts: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # what it has said, or its status, tells why
            self.process.stdin.write(b"".join(parts))
            self.process.stdin.flush()

    def exchange(self, request: list[bytes]) -> list[Any]:
        """Serves the function's calls until it returns. Gives its arguments as they are then, and its result."""
        self.send(*request)
        while event := self.number():
            if event == RAISE:
                raise RuntimeError("".join(self.read(self.number()).decode() for _ in range(self.number())))
            function = tvm.get_global_func(self.read(self.number()).decode())
            values = [self.value() for _ in range(self.number())]
            result = scalar(function(*values))
            self.send(*(bytes_of(x).tobytes() for x in values if isinstance(x, tvm.runtime.Tensor)), result)
        return [self.value() for _ in range(self.number())]

    def call(self, library: bytes, name: str, *arguments: Any) -> Any:
        tensors = {i: x for i, x in enumerate(arguments) if isinstance(x, tvm.runtime.Tensor)}
        room = sum(bytes_of(x).size + 2**17 for x in tensors.values()) + 1
        request = [
            block(b"" if library is self.library else library),
            block(f"__tvm_ffi_{name}".encode()),
            words(len(arguments), room),
        ]
        firsts: dict[tuple[int, int], int] = {}
        for i, x in enumerate(arguments):
            if i not in tensors:
                request.append(scalar(x))
                continue
            first = firsts.setdefault((x.data_ptr(), bytes_of(x).size), i)
            strides = [int(np.prod(x.shape[axis + 1 :])) for axis in range(len(x.shape))]
            request += [words(TENSOR, first, x.dtype.type_code, x.dtype.bits, len(x.shape)), block(words(*x.shape))]
            request += [block(words(*strides)), bytes_of(x).tobytes()]
        self.process = self.process or subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.library = library
        try:
            *afterwards, result = self.exchange(request)
        except BaseException:
            self.process.kill()
            self.process, self.library = None, b""
            raise
        for i, x in tensors.items():
            bytes_of(x)[:] = bytes_of(afterwards[i])
        return result


@functools.cache
def guest_of(process: int, compiler: str, emulator: tuple[str, ...]) -> Guest:
    """A forked process starts its own."""
    return Guest(compiler, emulator)


def load(library: Any, compiler: str, emulator: tuple[str, ...]) -> dict[str, Any]:
    guest, names = guest_of(os.getpid(), compiler, emulator), function_names(library)
    shared = compiled(compiler, library.write_to_file, "a.o", "-shared", "-lm") if names else b""
    return {name: functools.partial(guest.call, shared, name) for name in names}
