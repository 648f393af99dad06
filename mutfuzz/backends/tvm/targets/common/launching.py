"""TVM's virtual machine, with a launcher's functions in the place of the compiled library."""

import sys
from typing import Any

import tvm
from tvm import relax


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
