"""Opening seeds. Whatever reads a user's file or waits for a download does so in the sandbox, under its limits."""

from typing import TYPE_CHECKING

from mutfuzz.backends.monitor import Monitor
from mutfuzz.model.verdict import Symptom
from mutfuzz.mutate.recipe import SeedSpec, builtin_seeds, seed_spec
from mutfuzz.runner.sandbox import Died, Limits, Sandbox
from mutfuzz.support.errors import MutfuzzError

if TYPE_CHECKING:
    from mutfuzz.model.graph import Model

_LEAST_SECONDS = 10.0
_TEST_LIMITS = 3  # the time to open a seed, in a test's time limits
_DOWNLOAD_SECONDS = 1800.0
_ADVICE = {Symptom.HUNG: "; a longer --timeout gives it more time", Symptom.MEMORY: "; --memory sets that limit"}


def is_built_in(spec: SeedSpec) -> bool:
    return spec in map(seed_spec, builtin_seeds())


def seconds_to_open(spec: SeedSpec, limits: Limits) -> float:
    return max(_LEAST_SECONDS, _TEST_LIMITS * limits.seconds) + (_DOWNLOAD_SECONDS if spec.pretrained else 0)


def opened(sandbox: Sandbox, spec: SeedSpec) -> bytes:
    """The seed as a `crash.pt`."""
    try:
        return sandbox.call(build, spec, seconds=seconds_to_open(spec, sandbox.limits))
    except Died as died:
        raise MutfuzzError(f"{spec.model}: this seed does not open: {died}{_ADVICE.get(died.symptom, '')}") from None
    finally:
        sandbox.refresh()  # a user's code may have changed anything in that process


def build(monitor: Monitor, spec: SeedSpec) -> bytes:
    """The sandbox's part of `opened`."""
    from mutfuzz.inputs import crashfile
    from mutfuzz.mutate.seeds import build_seed

    return crashfile.dumps(crashfile.Crash(build_seed(spec)))


def seed_of(sandbox: Sandbox, spec: SeedSpec) -> "Model":
    from mutfuzz.inputs import crashfile
    from mutfuzz.mutate.seeds import build_seed

    return build_seed(spec) if is_built_in(spec) else crashfile.loads(opened(sandbox, spec)).model
