"""The compiler itself, which rewrites an fx graph. Its scripts import this and nothing of mutfuzz."""

import copy

import torch
from torch import nn


def name_of(module, node):
    target = module.get_submodule(node.target) if node.op == "call_module" else node.target
    name = type(target).__name__ if isinstance(target, nn.Module) else getattr(target, "__name__", target)
    return name.lower() if node.op.startswith("call") else None


def calls(module, *names):
    return [node for node in module.graph.nodes if name_of(module, node) in names]


def swap(module, name, function):
    for node in calls(module, name):
        node.op, node.target, node.args, node.kwargs = "call_function", function, node.args[:1], {}


def load(module):
    for node in calls(module, "add"):
        node.kwargs = {}
    for node in calls(module, "flatten"):
        assert len(node.args) == 1
        assert not node.kwargs
    for node in calls(module, "conv2d"):
        if node.op == "call_module" and module.get_submodule(node.target).padding == "same":
            raise TypeError("padding is a text")


def check_range(_):
    raise OverflowError("cannot convert infinity")


def lower(module):
    for node in calls(module, "sinh", "cosh"):
        check_range(node)


def emit(module):
    if getattr(module, "is_ill_formed", False):
        raise RuntimeError("dangling value")


def hoist(module):
    module.is_ill_formed = bool(calls(module, "erf"))


STEPS = {
    "importer": load,
    "Tidy": lambda module: module.graph.eliminate_dead_code(),
    "Rectify": lambda module: swap(module, "relu", torch.abs),
    "Hoist": hoist,
    "Verify": emit,
    "Lower": lower,
    "Polish": lambda module: swap(module, "cos", torch.sin),
}


def build(module, steps, after=lambda name, module: None):
    module = copy.deepcopy(module)
    for name in steps:
        STEPS[name](module)
        after(name, module)
    module.recompile()
    return module
