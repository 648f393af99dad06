import copy
from dataclasses import dataclass

from mutfuzz.backends.monitor import IllFormed
from mutfuzz.model.calls import Callee
from mutfuzz.support.errors import MutfuzzError
from tests.toy import faults, machine, space


@dataclass
class Executable:
    module: object
    fault: str
    runnable = True

    def fresh(self):
        module = copy.deepcopy(self.module)
        return Callee.of(module, True, getattr(faults, self.fault)(module) if self.fault else None)

    def run(self, inputs):
        return self.fresh().run(inputs)


def validate(config):
    if config.target != "cpu":
        raise MutfuzzError("--target: the toy has only a CPU")


def compile(exported, config, monitor):
    if config.route != "fx":
        raise NotImplementedError("the toy takes fx graphs")
    steps = {step.name: step for step in space.steps(config)}

    def audit(name, module):
        if monitor.probe.trace and getattr(module, "is_ill_formed", False):
            monitor.progress(IllFormed(steps[name]))

    module = machine.build(exported.graph, (name for name in steps if monitor.begin(steps[name])), audit)
    return Executable(module, config[space.FAULT])
