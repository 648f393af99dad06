"""From the settings to the focus of a campaign, and to the search for it."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from mutfuzz.backends import registry
from mutfuzz.backends.registry import Backend
from mutfuzz.backends.versions import build
from mutfuzz.campaign.focus import base, diff
from mutfuzz.campaign.focus.goals import Goal, Goals
from mutfuzz.campaign.focus.search import FocusedSearch
from mutfuzz.campaign.focus.subject import Focus
from mutfuzz.campaign.settings import Settings
from mutfuzz.model import own_pass
from mutfuzz.model.change import Bearing, Changed, Lead
from mutfuzz.model.reach import FIRED
from mutfuzz.support import builds
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.files import digest


@contextlib.contextmanager
def focused(
    settings: Settings, repeatable: bool, say: Callable[[str], None]
) -> Iterator[tuple[Focus | None, FocusedSearch | None]]:
    """There is no focus in an ordinary campaign, and no search if the base is the same as the build under test."""
    if not settings.is_focused:
        yield None, None
        return
    backend = _backend(settings)
    with tempfile.TemporaryDirectory(prefix="mutfuzz-base-") as scratch:
        compared = base.resolve(settings.base, backend, Path(scratch)) if settings.base else None
        changes = diff.changes(compared, backend.changes.NATIVE_FOLDERS) if compared else []
        if compared and not changes:
            yield Focus("", (), compared), None
            return
        if compared:
            say(f"{len(changes)} {'place differs' if len(changes) == 1 else 'places differ'} from {compared.given}")
        search = FocusedSearch.of(settings, repeatable)
        search.sweeps = False  # it does so itself, where that may reach a goal
        search.atlas = backend.changes.atlas(builds.folder_of(backend.about.modules[0]) or Path(scratch))
        goals = [Goal(changed, search.atlas.bearing(changed)) for changed in changes] or _own_passes(settings)
        search.goals = Goals(goals, needs_a_sign=not compared)
        sources = [Path(file).read_bytes() for files in settings.choice["pass_files"] for file in files]
        key = digest(repr((build(backend.name), changes, settings.choice.own_passes, sources)).encode())
        shapes_the_module = all(goal.bearing.shapes_the_module for goal in goals)
        focus = Focus(key, tuple(goal.changed for goal in goals), compared, shapes_the_module)
        search.may_scout = focus.can_be_watched
        yield focus, search


def _backend(settings: Settings) -> Backend:
    flag = "--base" if settings.base else "--pass FILE.py:NAME"
    if settings.scheduler:
        raise MutfuzzError(f"{flag} reads files of this machine, so it cannot be used with --scheduler")
    if len(settings.choice.backends) > 1:
        raise MutfuzzError(f"{flag} is about one compiler; give one --backend")
    backend = registry.named(settings.choice.backends[0])
    _ = backend.changes  # it raises for a backend that has none
    return backend


def _own_passes(settings: Settings) -> list[Goal]:
    """Each is reached by firing. The lines of its file tell a new way to do so."""
    goals = []
    for name in settings.choice.own_passes:
        path = own_pass.file_of(name, settings.choice["pass_files"][0])
        assert path
        lines = range(1, len(path.read_bytes().splitlines()) + 1)
        bearing = Bearing((Lead(1.0, passes=(name,)),), frozenset({f"{FIRED}{name}"}), shapes_the_module=True)
        goals.append(Goal(Changed(*own_pass.split(name), path, watched=(lines,)), bearing))
    return goals
