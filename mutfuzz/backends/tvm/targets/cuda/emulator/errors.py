"""How an emulated run can end. The names are also what C++ throws and what a script's traceback shows."""


class EmulatorUnavailable(RuntimeError):
    """The emulator cannot be built or used on this machine."""


class NotEmulated(RuntimeError):
    """The kernel needs something that the emulator lacks. That says nothing about the kernel."""


class KernelFault(RuntimeError):
    """A kernel did what CUDA forbids."""


class UndefinedResult(RuntimeError):
    """A value that reached the host depends on memory that nothing wrote, or on the order of threads."""
