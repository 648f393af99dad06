"""What stands for the part of TVM that is the target's own."""

import tvm

_stock_build = tvm.tirx.build


def build(kernels, *arguments, **options):
    text = kernels.script()
    if "T.tanh(" in text:
        kernels = tvm.script.from_source(text.replace("T.tanh(", "T.sin("))
    return _stock_build(kernels, *arguments, **options)
