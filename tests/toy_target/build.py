from unittest import mock

import tvm

from mutfuzz.backends.tvm.targets.base import Builder
from mutfuzz.model.verdict import Device
from tests.toy_target import codegen
from tests.toy_target.target import TARGET


class ToyBuilder(Builder):
    def tvm_target(self, config):
        return tvm.target.Target(TARGET.host_spec(config))

    def validate(self, config):
        TARGET.device(config)

    def is_runnable(self, config):
        return TARGET.device(config) != Device.NONE

    def building(self, config, monitor):
        return mock.patch.object(tvm.tirx, "build", codegen.build)


BUILDER = ToyBuilder()
