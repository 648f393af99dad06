from tests.toy import space

IMPORTS = {"from tests.toy import machine": r"\bmachine\."}


def compile_and_run(draft):
    steps = [step.name for step in space.steps(draft.config)]
    return [
        [f"compiled = machine.build({draft.graph}, {steps})"],
        [f"actual = compiled({', '.join(draft.prologue.tensors)})"],
    ]
