"""Faults in what a call does besides giving right outputs once. Each makes a callable of a compiled module."""

import copy

import torch


def copies_inputs(module):
    return lambda *inputs: module(*(x.clone() for x in inputs))


def forgets_state(module):
    return lambda *inputs: copy.deepcopy(module)(*inputs)


def separates_inputs(module):
    def call(*inputs):
        apart = [x.clone() for x in inputs]
        result = module(*apart)
        for x, after in reversed(list(zip(inputs, apart, strict=True))):
            x.copy_(after)
        return result

    return call


def ignores_strides(module):
    return lambda x: module(x.as_strided(x.shape, torch.empty(x.shape).stride()))


def clears_input(module):
    def call(x):
        y = module(x)
        x.zero_()
        return y

    return call


def returns_input(module):
    return lambda x: x if torch.equal(y := module(x), x) else y


def copies_output(module):
    return lambda x: module(x).clone()


def reuses_output(module):
    kept = []

    def call(x):
        kept.append(module(x))
        return kept[0].copy_(kept[-1])

    return call


def keeps_first_result(module):
    kept = []

    def call(x):
        kept.append(module(x))
        return kept[0].clone()

    return call


def halves_gradient(module):
    return lambda x: module(x / 2 + x.detach() / 2)


def computes_in_doubles(module):
    return lambda x: module(x.double()).to(x.dtype)


def drops_nan(module):
    return lambda x: module(x).nan_to_num()
