"""The part of a repro script that compiles the module, as `compiler` does."""

from mutfuzz.backends.draft import ScriptDraft
from mutfuzz.backends.function import calls
from mutfuzz.backends.inductor import space

IMPORTS = {"import torch._inductor.config": r"torch\._inductor\.config"}


def _compilation(draft: ScriptDraft) -> tuple[list[str], str]:
    """Lines that prepare it, and the call itself."""
    config, backend = draft.config, space.BACKENDS[draft.config.opt]
    settings = ["torch._inductor.config.freezing = True"] if space.optimizations(config) else []
    options = [] if backend == "inductor" else [f"backend={backend!r}"]
    options += ["fullgraph=True"] + ([] if space.dynamic(config) is None else [f"dynamic={space.dynamic(config)}"])
    return settings, f"torch.compile({', '.join([draft.graph, *options])})"


def compile_module(draft: ScriptDraft) -> list[str]:
    settings, compilation = _compilation(draft)
    return [*settings, f"return {compilation}"]


def compile_and_run(draft: ScriptDraft) -> list[list[str]]:
    settings, compilation = _compilation(draft)
    running = calls(draft, lambda tensors: f"compiled({', '.join(tensors or draft.prologue.tensors)})")
    return [[*settings, f"compiled = {compilation}", *running]]
