import contextlib
import ctypes
import functools
import os
import platform
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        return x.tanh()


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(2, 3, 2, 3)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

def vectorized(lanes):  # the innermost loop of each block without a reduction
    def scheduled(kernel):
        has_threads = 'gpu' in target.keys
        features = set() if has_threads else set(tvm.target.codegen.llvm_get_cpu_features(target))
        if lanes == 'scalable' and features & {'sve', 'v'}:  # vscale has 32 bits
            kernel = tvm.tirx.transform.ForceNarrowIndexToInt32()(tvm.IRModule({'main': kernel}))['main']
            most = None
        else:
            most = min(4 if lanes == 'scalable' else lanes, 4 if target.kind.name in ('webgpu', 'metal') else 16)
        sch = tvm.s_tir.Schedule(kernel)
        for block in sch.get_child_blocks(sch.get_sblock('root')):
            if has_threads or all(axis.iter_type == axis.DataPar for axis in sch.get(block).iter_vars):
                *outer, last = sch.get_loops(block)
                extent = getattr(sch.get(last).extent, 'value', 0)
                fitting = (n for n in (most, 4, 3, 2) if n <= most and extent % n == 0)
                rest, vector = sch.split(last, [None, next(fitting, most) if most else 4 * tvm.tirx.vscale()])
                sch.vectorize(vector)
            if has_threads:
                groups, threads = sch.split(sch.fuse(*outer, rest), [None, 32])
                sch.bind(groups, 'blockIdx.x')
                sch.bind(threads, 'threadIdx.x')
        return sch.mod['main'].with_attr('tirx.is_scheduled', True)

    def apply(mod):
        for name, kernel in list(mod.functions_items()):
            with contextlib.suppress(Exception):  # TVM refuses, or it is no kernel
                mod[name] = kernel if 'Idx.' in kernel.script() else scheduled(kernel)
        return mod

    return apply

# What follows runs the compiled functions, for which TVM's wheel has no runtime.

def require(is_there: object, what: str) -> None:
    if not is_there:
        print(f"This needs {what}.")
        sys.exit(77)


def function_names(library: Any) -> list[str]:
    names = map(str, library["get_func_names"]())
    return [name.removeprefix("__tvm_ffi_") for name in names if name.startswith("__tvm_ffi_")]


def virtual_machine(executable: Any, functions: dict[str, Any], device: Any) -> Any:
    """It looks for a function in its own library first, and then among the global ones."""
    executable.mod.clear_imports()
    for name, function in functions.items():
        tvm.register_global_func(name, function, override=True)
    return relax.VirtualMachine(executable.mod, device)

def tools_for(target: Any, machine: str) -> tuple[str, tuple[str, ...]] | None:
    """A C compiler, and the command that goes ahead of a program. None if either is missing."""
    features = set(map(str, tvm.target.codegen.llvm_get_cpu_features(target)))
    if platform.machine() == machine and has_all_of(features) and (own := shutil.which("cc")):
        return own, ()
    bits = max(128, int(tvm.target.codegen.llvm_get_vector_width(target)))
    vectors = f",v=true,vlen={bits},vext_spec=v1.0" if "v" in features else ""
    processor = f"rv64{vectors}" if machine == "riscv64" else f"max,pauth=off,sve-default-vector-length={bits // 8}"
    compiler, qemu = shutil.which(f"{machine}-linux-gnu-gcc"), shutil.which(f"qemu-{machine}")
    return (compiler, (qemu, "-cpu", processor, "-L", f"/usr/{machine}-linux-gnu")) if compiler and qemu else None


def has_all_of(features: set[str]) -> bool:
    """Whether this processor has those of the optional instructions that TVM's code may hold."""
    names = {"sve": "sve", "sve2": "sve2", "sme": "sme", "dotprod": "asimddp", "fullfp16": "asimdhp", "i8mm": "i8mm"}
    patterns = {feature: rf"\b{name}\b" for feature, name in names.items()} | {"v": r"rv64[a-z]*v", "zfh": "_zfh"}
    description = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    return all(re.search(patterns[feature], description) for feature in features & patterns.keys())

GUEST = """
// Calls the functions of a library of TVM's for another process, and hands their calls of TVM's runtime back to it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
enum { TENSOR = 7, TEXT = 8, RETURN = 0, CALL = 1, RAISE = 2, FAULT = 99, PAGE = 1 << 16 };
typedef struct {
  char* data; int32_t device, index, rank; uint8_t code, bits; uint16_t lanes; int64_t *shape, *strides, offset;
} Tensor;
typedef struct { int32_t type, unused; union { int64_t bits; Tensor* tensor; char* text; }; } Value;
static void take(void* to, size_t size) { if (fread(to, 1, size, stdin) != size) exit(0); }
static int64_t number(void) { int64_t n; take(&n, 8); return n; }
static void* block(void) { int64_t size = number(); char* bytes = calloc(size + 1, 1); take(bytes, size); return bytes; }
static void say(int64_t n) { fwrite(&n, 8, 1, stdout); }
static void give(const void* from, int64_t size) { say(size); fwrite(from, 1, size, stdout); }
static int64_t size_of(Tensor* t) {
  int64_t size = (t->bits + 7) / 8;
  for (int axis = 0; axis < t->rank; axis++) size *= t->shape[axis];
  return size;
}
static void give_values(Value* values, int count) {
  say(count);
  for (Value* v = values; v < values + count; v++) {
    Tensor* t = v->tensor;
    say(v->type), say(v->bits);
    if (v->type == TEXT) give(v->text, strlen(v->text));
    if (v->type == TENSOR) say(t->code), say(t->bits), give(t->shape, 8 * t->rank), give(t->data, size_of(t));
  }
  fflush(stdout);
}
void TVMFFIErrorSetRaisedFromCStrParts(const char* kind, const char** parts, int count) {
  say(RAISE), say(count);
  for (int i = 0; i < count; i++) give(parts[i], strlen(parts[i]));
  exit(0);
}
void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* text) { TVMFFIErrorSetRaisedFromCStrParts(kind, &text, 1); }
void* TVMBackendAllocWorkspace(int device, int index, uint64_t size) { return aligned_alloc(64, (size | 63) + 1); }
int TVMBackendFreeWorkspace(int device, int index, void* data) { free(data); return 0; }
int TVMBackendParallelLaunch(int (*task)(int, void*, void*), void* data) { return task(0, (int64_t[]){0, 1}, data); }
int TVMFFIEnvModLookupFromImports(void* module, char* name, void** function) { *function = name; return 0; }
int TVMFFIHandleInitOnce(void** handle, int (*find)(void**)) { return *handle ? 0 : find(handle); }
int TVMFFIFunctionCall(const char* name, Value* values, int count, Value* result) {
  say(CALL), give(name, strlen(name)), give_values(values, count);
  for (Value* v = values; v < values + count; v++) if (v->type == TENSOR) take(v->tensor->data, size_of(v->tensor));
  result->type = number(), result->bits = number();
  return 0;
}
static void fault(int number) { _Exit(FAULT); }  // qemu's own deaths do not come here
#define OFFER(function) { void** slot = dlsym(library, "__" #function); if (slot) *slot = function; }
static void* library;
static void take_library(void) {  // none is sent if it is the last one again
  static int file = -1;
  int64_t size = number();
  if (!size) return;
  if (library) dlclose(library), close(file);
  char *bytes = malloc(size), path[32];
  take(bytes, size), write(file = memfd_create("library", 0), bytes, size), free(bytes);
  sprintf(path, "/proc/self/fd/%d", file);
  library = dlopen(path, RTLD_NOW);
}
int main(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGSEGV, fault);
  for (;;) {
    take_library();
    int (*function)(void*, Value*, int, Value*) = dlsym(library, block());
    if (!function) TVMFFIErrorSetRaisedFromCStr("", "the device lacks a symbol that the library needs");
    OFFER(TVMFFIFunctionCall) OFFER(TVMFFIEnvModLookupFromImports) OFFER(TVMFFIHandleInitOnce)
    OFFER(TVMBackendParallelLaunch) OFFER(TVMBackendAllocWorkspace) OFFER(TVMBackendFreeWorkspace)
    OFFER(TVMFFIErrorSetRaisedFromCStr) OFFER(TVMFFIErrorSetRaisedFromCStrParts)
    int64_t count = number(), room = number();
    char *memory = mmap(0, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = memory;
    Value values[count + 1];
    Tensor tensors[count + 1];
    memset(values, 0, sizeof values);
    for (int i = 0; i < count; i++) {
      values[i].type = number(), values[i].bits = number();
      if (values[i].type != TENSOR) continue;
      int64_t first = values[i].bits;  // the position of the first argument with the same memory
      Tensor* t = values[i].tensor = &tensors[i];
      *t = (Tensor){.device = 1, .lanes = 1};
      t->code = number(), t->bits = number(), t->rank = number(), t->shape = block(), t->strides = block();
      int64_t size = (size_of(t) + 63) / 64 * 64, pages = (size + PAGE - 1) / PAGE * PAGE;
      mprotect(end, pages, PROT_READ | PROT_WRITE);  // the page after a tensor stays closed
      t->data = first < i ? tensors[first].data : end + pages - size, end += pages + PAGE;
      memset(t->data, 255, size), take(t->data, size_of(t));
    }
    function(0, values, count, &values[count]);
    for (int i = 0; i < count; i++)  // the bytes between a tensor and the closed page
      for (int64_t at = values[i].type == TENSOR ? size_of(&tensors[i]) : 0; at % 64; at++)
        if ((uint8_t)tensors[i].data[at] != 255) fault(0);
    say(RETURN), give_values(values, count + 1);
    munmap(memory, room);
  }
}
"""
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

# From here on it is TVM's usual way.

target = tvm.target.Target({'kind': 'llvm', 'mattr': ['+sve'], 'mcpu': 'neoverse-v1', 'mtriple': 'aarch64-linux-gnu'})
with target:
    mod = relax.transform.LegalizeOps()(mod)
    mod = vectorized('scalable')(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))
(executable.mod.imports or [executable.mod])[0].inspect_source('asm')  # LLVM selects instructions
require(tools := tools_for(target, 'aarch64'), "a machine with aarch64, or Debian's qemu-user and gcc-aarch64-linux-gnu")
functions = load(executable.mod.imports[0], *tools)

result = virtual_machine(executable, functions, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
