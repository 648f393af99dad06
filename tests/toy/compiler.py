from dataclasses import dataclass

from mutfuzz.backends.monitor import IllFormed
from mutfuzz.errors import MutfuzzError
from mutfuzz.model.values import snapshot, tensors_in
from tests.toy import machine, space


@dataclass
class Executable:
    module: object
    runnable = True

    def run(self, inputs, observe=None):
        return tensors_in(self.module(*snapshot(list(inputs))))


def validate(config):
    if config.target != "cpu":
        raise MutfuzzError("--target: the toy has only a CPU")


def devices():
    return []


def compile(exported, config, monitor):
    if config.route != "fx":
        raise NotImplementedError("the toy takes fx graphs")
    steps = {step.name: step for step in space.steps(config)}

    def audit(name, module):
        if monitor.probe.trace and getattr(module, "is_ill_formed", False):
            monitor.progress(IllFormed(steps[name]))

    return Executable(machine.build(exported.graph, (name for name in steps if monitor.begin(steps[name])), audit))
