"""What code outside a backend may ask about a target, which is the kind of machine that a model is compiled for."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device

GPUS = "GPUs"  # the family of the targets whose kernels are bound to threads


class Target:
    """The defaults describe the host. Every process loads targets, so one imports neither PyTorch nor a compiler."""

    name = "cpu"  # what `--target` takes; findings store it, so it never changes
    title = "the CPU"  # as in "gives NaN for CUDA"
    is_host = True  # its kernels run in the test process itself, so there is no device to choose
    # Targets of one family share schedules, and so mistakes. Of those that show one, the lowest rank stands for all.
    family, rank = "", 0
    generator = ""  # names its code generator in the ids of that one's mistakes
    variants: tuple[str, ...] = ()  # further values of `--target` that a campaign tests it with
    uses_gpu = False  # a cluster gives its tests to the workers that have one
    has_two_devices = False  # one implementation checks what another shows
    is_bundled = False  # a bundle can take its tests to a machine with a GPU
    has_kernel_source = False  # a finding can quote the source that is generated for a kernel
    emulator = "a software device"  # as in an issue's "This was shown by a software device"; empty if none
    unwatched = ""  # what an issue says about a fault that the software device raises and a real one may not
    emulator_needs = ""  # what `doctor` says when its software device works
    # The share of a campaign's time that it gets unasked, by the device that this machine has for it.
    shares: Mapping[Device, float] = MappingProxyType({})

    @property
    def devices_folder(self) -> Path | None:
        """The folder whose `devices.py` sets a process up for a repro script. The host needs none."""
        return None

    def as_shipped(self, config: Config) -> Config:
        """The nearest configuration that users get unasked. A repro has it if the failure shows there too."""
        return config


HOST = Target()
