"""The git checkout of a compiler."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mutfuzz.support.errors import MutfuzzError


@dataclass(frozen=True)
class Checkout:
    root: Path
    prefix: str  # of the package's files, such as `python/tvm/`

    @classmethod
    def holding(cls, package: Path) -> "Checkout | None":
        """The one that tracks this folder."""
        try:
            probe = cls(package, "")
            probe.git("ls-files", "--error-unmatch", "__init__.py")
            root, prefix = probe.git("rev-parse", "--show-toplevel", "--show-prefix").split("\n")[:2]
        except MutfuzzError:
            return None
        return cls(Path(root), prefix)

    def git(self, *arguments: str, **variables: str) -> str:
        try:
            command = ["git", "-C", str(self.root), *arguments]
            done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
        except OSError as error:
            raise MutfuzzError(f"--base: git cannot be run: {error.strerror}") from None
        if done.returncode:
            raise MutfuzzError(f"--base: git {arguments[0]} fails: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout)

    def commit(self, revision: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
        except MutfuzzError:
            return None

    def fork_point(self, commit: str) -> str:
        """The last commit that it has in common with the working tree; itself if the history does not show one."""
        try:
            return self.git("merge-base", commit, "HEAD").strip()
        except MutfuzzError:
            return commit

    def changed(self, commit: str, paths: Sequence[str]) -> list[str]:
        """The files under these paths that differ between a commit and the working tree, new ones included."""
        differing = self.git("diff", "--name-only", "--no-renames", "-z", commit, "--", *paths)
        untracked = self.git("ls-files", "--others", "--exclude-standard", "-z", "--", *paths)
        return sorted(filter(None, (differing + untracked).split("\0")))

    def text_at(self, commit: str, file: str) -> str:
        """Empty for a file that the commit lacks."""
        try:
            return self.git("show", f"{commit}:{file}")
        except MutfuzzError:
            return ""

    def write_package(self, commit: str, folder: Path, built: Path) -> None:
        """The package as it is at a commit. What git does not know of, such as libraries, is linked from `built`."""
        folder.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:  # the user's own index stays as it is
            index = str(Path(scratch, "index"))
            self.git("read-tree", "--no-sparse-checkout", f"{commit}:{self.prefix}", GIT_INDEX_FILE=index)
            self.git("checkout-index", "--all", f"--prefix={folder}/", GIT_INDEX_FILE=index)
        sources = self.git("ls-files", "--cached", "--others", "--exclude-standard", "-z", "--", self.prefix or ".")
        known = {name.removeprefix(self.prefix).partition("/")[0] for name in sources.split("\0")}
        for entry in built.iterdir():
            if entry.name not in (*known, "__pycache__") and not os.path.lexists(folder / entry.name):
                (folder / entry.name).symlink_to(entry)

    def commits_since(self, commit: str, files: Sequence[str]) -> list[str]:
        """Those that touch these files of the package, oldest first."""
        paths = [self.prefix + file for file in files] or [self.prefix or "."]
        return self.git("rev-list", "--no-merges", "--topo-order", "--reverse", f"{commit}..HEAD", "--", *paths).split()

    def headline(self, commit: str) -> str:
        return self.git("log", "-1", "--no-show-signature", "--abbrev=12", "--format=%h %s", commit).strip()
