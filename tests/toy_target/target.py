from types import MappingProxyType

from mutfuzz.backends.tvm.targets.base import TvmTarget
from mutfuzz.model.finding import NO_DEVICE_STATUS
from mutfuzz.model.verdict import Device


class Toy(TvmTarget):
    name = "toy"
    title = "the toy"
    is_host = False
    shares = MappingProxyType({Device.EMULATED: 0.2})
    specs = MappingProxyType({"toy": {"kind": "llvm"}})

    def takes(self, spec):
        """JSON of the kind `llvm` is the host's."""
        return False

    def after_compiling(self, config, outcome):
        return ["if os.environ.get('TOY_DEVICE') != 'emulated':", f"    sys.exit({NO_DEVICE_STATUS})"]

    def definition(self, config):
        return [
            "from tests.toy_target import codegen",
            "tvm.tirx.build = codegen.build",
            f"target = tvm.target.Target({self.host_spec(config)})",
        ]


TARGET = Toy()
