"""64-bit Arm processors."""

import json
from types import MappingProxyType

from mutfuzz.backends.tvm.targets.aarch64 import SPEC
from mutfuzz.backends.tvm.targets.common.cross_target import Processor


class Arm(Processor):
    name = "aarch64"
    title = generator = "Arm"
    machines = ("aarch64", "arm64")
    near_words = ("arm", "arm64", "armv8", "android", "neon", "sve", "graviton", "raspberry")
    specs = MappingProxyType({"aarch64": SPEC})
    # With float16 and dot products; and with SVE.
    variants = tuple(
        json.dumps(SPEC | {"mcpu": processor, "mattr": [vectors]}, sort_keys=True)
        for processor, vectors in (("neoverse-n1", "+neon"), ("neoverse-v1", "+sve"))
    )


TARGET = Arm()
