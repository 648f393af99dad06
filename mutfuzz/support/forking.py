"""A process that has started CUDA's driver leaves its forked children unable to use a GPU.

The replay driver loads this file into other environments, so it imports nothing of mutfuzz.
"""

from typing import Any


def keep_off_the_gpu(torch: Any) -> None:
    """The reference stays on the CPU, but PyTorch counts the GPUs while it exports, and that starts the driver."""
    torch.cuda.is_available = lambda: False
    torch._C._ensureCUDADeviceGuardSet = lambda: None
