from tests.toy import space

IMPORTS = {"from tests.toy import machine": r"\bmachine\.", "from tests.toy import faults": r"\bfaults\."}


def _compiled(draft, module):
    fault = draft.config[space.FAULT]
    return f"faults.{fault}({module})" if fault else module


def _built(draft):
    return f"machine.build({draft.graph}, {[step.name for step in space.steps(draft.config)]})"


def compile_module(draft):
    """The script looks at the buffers of `model`."""
    return [
        f"module = {_built(draft)}",
        "module._buffers.update(model._buffers)",
        f"return {_compiled(draft, 'module')}",
    ]


def compile_and_run(draft):
    return [
        [f"compiled = {_compiled(draft, _built(draft))}"],
        [f"actual = compiled({', '.join(draft.prologue.tensors)})"],
    ]
