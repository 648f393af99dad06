"""Naming the commit that brought a finding. Only Python has changed, so no commit has to be built."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from mutfuzz.backends.registry import backend_of
from mutfuzz.campaign.focus.base import Base, environment
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Outcome
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.log import dropping

UNCOMMITTED = "changes that are not committed"


def brought_by(base: Base, files: Sequence[str], shows: Callable[[str], bool | None]) -> str | None:
    """Bisect the commits that touch these files, or any of the package if there are none."""
    assert base.checkout and base.commit
    checkout = base.checkout
    commits = checkout.commits_since(base.commit, files)
    is_dirty = bool(checkout.changed("HEAD", [checkout.prefix + file for file in files] or [checkout.prefix or "."]))
    suspects = [*commits, *([UNCOMMITTED] if is_dirty else [])]  # the last one is known to fail
    while len(suspects) > 1:
        middle = (len(suspects) - 1) // 2
        if (fails := shows(suspects[middle])) is None:
            del suspects[middle]
        else:
            suspects = suspects[: middle + 1] if fails else suspects[middle + 1 :]
    return None if not suspects else UNCOMMITTED if suspects == [UNCOMMITTED] else checkout.headline(suspects[0])


def fails_at(base: Base, head: Sandbox, model: Model, config: Config, outcome: Outcome, commit: str) -> bool | None:
    """Whether the test has this outcome at a commit too. None if that commit cannot be imported."""
    assert base.checkout
    backend = backend_of(config)
    with tempfile.TemporaryDirectory() as scratch, dropping("that commit does not work", MutfuzzError):
        package = Path(scratch, "revision", base.head.name)
        base.checkout.write_package(commit, package, base.head)
        env = environment(package, backend.changes.libraries(base.head, is_under_test=True), backend, Path(scratch))
        with Sandbox((), head.limits, env, [backend.name]) as sandbox, sandbox.watched(head.on_wait):
            return sandbox.test(model, config).failure == outcome.failure
    return None
