"""`--base BUILD`: from a folder, a Python or a git revision to a build that a sandbox can import."""

import filecmp
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mutfuzz.backends.registry import Backend
from mutfuzz.campaign.focus.checkout import Checkout
from mutfuzz.runner.channel import PATH_FIRST
from mutfuzz.support import builds
from mutfuzz.support.errors import MutfuzzError

_ASKING_SECONDS = 60
_WHERE = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])"


@dataclass(frozen=True)
class Base:
    given: str  # as the user wrote it
    label: str  # its commit or version, which findings store
    package: Path
    head: Path  # the package under test
    env: dict[str, str]  # of a sandbox that imports it
    has_same_libraries: bool
    checkout: Checkout | None  # of the build under test
    commit: str | None  # of the base, if that checkout has it
    is_a_revision: bool


def resolve(given: str, backend: Backend, scratch: Path) -> Base:
    """`scratch` has to last for as long as the base is used."""
    module, changes = backend.about.modules[0], backend.changes
    if not (head := builds.folder_of(module)):
        raise MutfuzzError(f"{backend.about.title} is not installed. Run `mutfuzz doctor`")
    in_the_repository = Path(backend.about.tracker.path_of("__init__.py")).parent
    checkout = Checkout.holding(head) or Checkout.holding(in_the_repository.absolute())
    package, commit = _installed(given, module, in_the_repository), None
    is_a_revision = package is None
    if package is None:
        if not (checkout and (commit := checkout.commit(given))):
            raise MutfuzzError(f"--base: {given}: {_why_not(given, module, checkout)}")
        commit = checkout.fork_point(commit)  # what others have done since is no part of the change
        checkout.write_package(commit, package := scratch / "revision" / module, head)
    elif checkout and (stated := builds.revision_of(package)):
        commit = checkout.commit(stated)
    own, heads = changes.libraries(package), changes.libraries(head, is_under_test=True)
    if is_a_revision or not own:
        _require_same_native_code(given, backend, checkout, commit)
    is_same = [path.name for path in own] == [path.name for path in heads] and all(map(_are_equal, own, heads))
    label = commit[:12] if commit and is_a_revision else builds.version_in(package) or "the base build"
    env = environment(package, own or heads, backend, scratch)
    return Base(given, label, package, head, env, is_same or not own, checkout, commit, is_a_revision)


def environment(package: Path, libraries: list[Path], backend: Backend, scratch: Path) -> dict[str, str]:
    """A folder of links leads Python to the package, and to nothing else that is installed beside it."""
    links, patterns = scratch / "links", backend.changes.COMPANIONS
    links.mkdir()
    (links / backend.about.modules[0]).symlink_to(package)
    companions = [path for pattern in patterns for path in package.parent.glob(pattern)]
    ours = {path.name for folder in sys.path for pattern in patterns for path in Path(folder).glob(pattern)}
    for companion in companions if {path.name for path in companions} - ours else ():
        (links / companion.name).symlink_to(companion)
    env = {"PYTHONPATH": os.pathsep.join([str(links), *filter(None, sys.path)]), PATH_FIRST: "1"}
    return env | {backend.changes.LIBRARY_VARIABLE: str(libraries[0].parent)} if libraries else env


def _installed(given: str, module: str, in_the_repository: Path) -> Path | None:
    """The package that a folder is or holds, or that a Python has."""
    path = Path(os.path.expanduser(given))
    for folder in (path, path / module, path / in_the_repository):
        if (folder / "__init__.py").is_file():
            return folder.resolve()
    is_a_program = os.sep in given or given.startswith("python")  # a revision's name is never run
    python = (path if path.is_file() else shutil.which(given)) if is_a_program else None
    return _package_of(str(Path(python).absolute()), given, module) if python else None


def _package_of(python: str, given: str, module: str) -> Path:
    env = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
    try:
        command = [python, "-c", _WHERE, module]
        done = subprocess.run(command, capture_output=True, env=env, cwd="/", timeout=_ASKING_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MutfuzzError(f"--base: {given}: it does not run as a Python: {error}") from None
    folder = Path(os.fsdecode(done.stdout).strip().rpartition("\n")[2])
    if done.returncode or not (folder.is_absolute() and (folder / "__init__.py").is_file()):
        raise MutfuzzError(f"--base: {given}: it is not a Python that has the package `{module}`")
    return folder.resolve()


def _why_not(given: str, module: str, checkout: Checkout | None) -> str:
    if Path(given).is_dir():
        return f"this folder is not the package `{module}`, and does not hold it"
    if checkout:
        return f"no such folder, Python or revision of {checkout.root}; a shallow clone may have to fetch it"
    return f"no such folder or Python; and for a git revision, `{module}` has to come from a checkout"


def _require_same_native_code(given: str, backend: Backend, checkout: Checkout | None, commit: str | None) -> None:
    """A base without libraries borrows those under test. A mistake in C++ would then be in both, and go unseen."""
    if not (checkout and commit):
        raise MutfuzzError(f"--base: {given}: it has no compiled libraries; build it first")
    if files := checkout.changed(commit, backend.changes.NATIVE_FOLDERS):
        raise MutfuzzError(
            f"--base: {given}: {files[0]} has changed since then, so the base needs libraries of its own. "
            "Build that revision in another folder, and give that folder to --base"
        )


def _are_equal(first: Path, other: Path) -> bool:
    return first.samefile(other) or filecmp.cmp(first, other, shallow=False)
