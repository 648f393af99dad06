"""The corpus: one folder for each finding. Every write is atomic, and several processes may share it."""

import contextlib
import glob
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from mutfuzz.corpus import privacy
from mutfuzz.corpus.outline import outline
from mutfuzz.corpus.status import reopening
from mutfuzz.model import own_pass
from mutfuzz.model.finding import SECOND_SCRIPT, VERSION, DefectPattern, Entry, Finding, Outline
from mutfuzz.support.errors import MutfuzzError, brief, unknown
from mutfuzz.support.files import ignore_in_git, write_file

FILES = ("finding.json", "crash.pt", "minimal.pt", "repro.py")
_SCRATCH = ".mutfuzz-scratch"  # the lock, and findings on their way in or out; nothing outside it is ever deleted
_ORIGINAL = "private-original"  # inside a finding: the private one that it replaced


def _is_outdated(finding: Finding) -> bool:
    """Whether an earlier release gave it its id."""
    return not (finding.evidence and (finding.evidence.cause or finding.evidence.unreduced))


def _patterns_for(heir: Finding, other: Finding) -> list[DefectPattern]:
    """A pattern quotes an error, and that may quote a private model."""
    return [] if other.private and not heir.private else other.patterns


def _description(pattern: DefectPattern) -> tuple[object, ...]:
    """What two patterns of one defect have in common, whichever finding they name."""
    setting = pattern.backend, pattern.frontend, pattern.needs
    return *setting, pattern.operator, pattern.traits, pattern.beside, pattern.failure


def _shared(kept: Finding, other: Finding) -> dict[str, Any]:
    """The changes with which `kept` stands for `other` too."""
    patterns = [pattern.model_copy(update={"finding": kept.id}) for pattern in _patterns_for(kept, other)]
    changes: dict[str, Any] = {
        "aliases": [name for name in dict.fromkeys([*kept.aliases, other.id, *other.aliases]) if name != kept.id],
        "patterns": [*dict.fromkeys(kept.patterns + patterns)],
    }
    if other.severity.rank < kept.model_copy(update=changes).severity.rank and not other.withdrawn:
        changes["worst_seen"] = other.severity
    return changes


def _succeeding(old: Finding, new: Finding) -> Finding:
    """`new` in the place of `old`: with its id, and with all that its users have added."""
    patterns = [pattern.model_copy(update={"finding": old.id}) for pattern in new.patterns]
    aliases = [name for name in dict.fromkeys([*old.aliases, new.id]) if name != old.id]
    heir = new.model_copy(update=old.users_own | {"id": old.id, "patterns": patterns, "aliases": aliases})
    return heir.model_copy(update=_shared(heir, old))


def _subfolders(folder: Path) -> list[str]:
    return sorted(entry.name for entry in os.scandir(folder) if entry.is_dir()) if folder.is_dir() else []


def _serialized(finding: Finding) -> bytes:
    document = finding.model_dump(mode="json", exclude={"path", "evidence"}) | {"version": VERSION}
    if finding.evidence:
        document["evidence"] = finding.evidence.model_dump(mode="json", exclude_defaults=True)
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


class Corpus:
    def __init__(self, root: str | Path, warn: Callable[[str], None] = lambda _: None) -> None:
        self.root, self._warn = Path(root), warn
        self._outlines: dict[str, tuple[int, Outline | None]] = {}
        self._has_hidden = False
        if self.root.exists() and not self.root.is_dir():
            raise MutfuzzError(f"{self.root}: the corpus must be a folder")

    def _folders(self) -> dict[str, Path]:
        """By id. A finding that is being replaced, or was when its writer died, is read from its old folder."""
        return self._set_aside() | {name: self.root / name for name in _subfolders(self.root) if name[0] != "."}

    def _set_aside(self) -> dict[str, Path]:
        """The old folders of findings that were being replaced. Earlier releases put them beside the others."""
        places = (self.root, self.root / _SCRATCH)
        folders = (place / name for place in places for name in _subfolders(place) if name.startswith(".old-"))
        return {
            folder.name.removeprefix(".old-"): folder
            for folder in folders
            if re.fullmatch(r"\.old-[0-9a-f]{10}", folder.name) and (folder / FILES[0]).exists()
        }

    def _read(self, folder: Path) -> Finding | None:
        try:
            stamp = folder.stat().st_mtime_ns
        except OSError:
            return None
        if self._outlines.get(folder.name) == (stamp, None):  # damaged, and reported already
            return None
        try:
            document = json.loads((folder / "finding.json").read_bytes())
            if document["version"] > VERSION:
                raise ValueError(f"format version {document['version']} needs a newer mutfuzz")
            if missing := set(FILES) - set(os.listdir(folder)):
                raise ValueError(f"{min(missing)} is missing")
            finding = Finding.model_validate({**privacy.with_privacy(document), "path": str(folder)})
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"bad field {error.errors()[0]['loc']}" if isinstance(error, ValidationError) else brief(error)
            self._warn(f"{folder}: damaged finding, skipped ({cause})")
            finding = None
        self._outlines[folder.name] = stamp, outline(finding) if finding else None
        return finding

    def findings(self) -> list[Finding]:
        """All but those that were withdrawn."""
        stored = (self._read(folder) for folder in self._folders().values())
        return [finding for finding in stored if finding and not finding.withdrawn]

    def damaged(self) -> list[str]:
        """The folders that could not be read as findings, of those that were tried."""
        return [name for name, (_, found) in self._outlines.items() if found is None]

    def outlines(self) -> list[Outline]:
        """Only the folders that have changed are read again."""
        found = []
        for folder in self._folders().values():
            with contextlib.suppress(OSError, KeyError):  # another campaign is replacing it
                if self._outlines.get(folder.name, (None,))[0] != folder.stat().st_mtime_ns:
                    self._read(folder)
                found.append(self._outlines[folder.name][1])
        return list(filter(None, found))

    def find_all(self, ids: Iterable[str]) -> list[Finding]:
        """Those of these findings that are still there."""
        folders = self._folders()
        return [found for name in ids if (found := self._read(folders[name]) if name in folders else self.find(name))]

    def find(self, finding_id: str) -> Finding | None:
        """The finding with exactly this id, or the one that it was merged into."""
        folders = self._folders()
        if finding_id in folders:
            return self._read(folders[finding_id])
        owner = next((other.id for other in self.outlines() if finding_id in other.aliases), "")
        return self._read(folders[owner]) if owner in folders else None

    def get(self, prefix: str) -> Finding:
        """A finding by its id, or by a start of it that no other has."""
        folders = self._folders()
        matches = [name for name in folders if prefix and name.startswith(prefix)]
        if prefix and not matches:
            matches = [other.id for other in self.outlines() if any(name.startswith(prefix) for name in other.aliases)]
        if len(matches) > 1:
            raise MutfuzzError(f"{self.root}: {prefix!r} starts several ids: {', '.join(matches[:5])}")
        finding = self.find(matches[0] if matches else prefix)
        if finding is None:
            cause = f"finding {matches[0]} is damaged" if matches else unknown("finding", prefix, folders)
            raise MutfuzzError(f"{self.root}: {cause}")
        return finding

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            scratch = self.root / _SCRATCH
            scratch.mkdir(parents=True, exist_ok=True)
            with FileLock(scratch / "lock"):
                privacy.hide(scratch)
                for name, folder in self._set_aside().items():
                    if not (self.root / name).exists():
                        folder.rename(self.root / name)
                for leftover in _subfolders(scratch):
                    shutil.rmtree(scratch / leftover)
                if not self._has_hidden:
                    privacy.hide_private_findings(self.root)
                    self._has_hidden = True
                yield
        except OSError as error:
            raise MutfuzzError(f"{self.root}: cannot write: {error.strerror}") from None

    def prepare(self) -> None:
        """Fail now, not after an hour's work, if the corpus cannot be written."""
        with self._writing():
            pass

    def add(self, entry: Entry) -> tuple[Finding, bool]:
        """Store a failure that was just seen. Gives what is stored, and whether it is news.

        It is news if it is new, worse than what was known of it, or fixed and back.
        """
        finding, is_news = self.put(entry)
        if finding.status != "fixed":
            return finding, is_news
        with self._writing():
            finding, build = self.get(finding.id), entry.finding.build
            if finding.status == "fixed" and finding.regresses_on(build):
                return self._update(finding, reopening(finding, build, entry.finding.verdict)), True
            return finding, False

    def put(self, entry: Entry) -> tuple[Finding, bool]:
        """Store a finding, or its repro if that is the worse or the smaller one.

        Gives what is stored, and whether that is new or has become worse.
        """
        with self._writing():
            seen = entry.finding
            old = self.find(seen.id) or self._predecessor(seen)
            if old is None:
                free = [name for name in seen.aliases if not self.find(name)]  # one id may have stood for two causes
                return self._replace(None, Entry(seen.model_copy(update={"aliases": free}), entry.files)), True
            is_worse = seen.standing.is_worse_than(old.standing)
            is_another_id = old.id != seen.id  # the user has merged it, or an earlier release stored it
            if old.withdrawn or (seen.precedence < old.precedence and (is_worse or not is_another_id)):
                return self._replace(old, Entry(_succeeding(old, seen), entry.files)), is_worse or bool(old.withdrawn)
            if seen.id in (old.id, *old.aliases) and not is_worse:
                return old, False
            kept = self._absorb(old, seen)
            return kept, kept.severity != old.severity

    def _replace(self, old: Finding | None, entry: Entry) -> Finding:
        finding, scratch = entry.finding, self.root / _SCRATCH
        home, draft, aside = self.root / finding.id, scratch / "new", scratch / f".old-{finding.id}"
        try:
            draft.mkdir()
            if old and old.private and not (finding.private and old.screened):  # it may be the user's only copy
                privacy.hide(shutil.copytree(home, draft / _ORIGINAL))
            elif old:  # users' own files, and findings that were merged into this one
                shutil.copytree(home, draft, dirs_exist_ok=True)
            if finding.private:
                privacy.hide(draft)
            files = dict(entry.files)
            for name in sorted(files.keys() - {*FILES, SECOND_SCRIPT}):  # pointers to a user's passes, with their paths
                if (draft / name).exists() and not own_pass.is_pointer(draft / name):  # the pass itself lies here
                    del files[name]
                else:
                    ignore_in_git(draft, f"/{glob.escape(name)}")
            for name, data in {**files, "finding.json": _serialized(finding)}.items():
                write_file(draft / name, data)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        if old:
            home.rename(aside)
        elif home.exists():  # damaged, but not ours to delete; and it may have been private
            privacy.hide(home.rename(tempfile.mkdtemp(prefix=f".damaged-{finding.id}-", dir=self.root)))
        draft.rename(home)
        shutil.rmtree(aside, ignore_errors=True)
        return finding.model_copy(update={"path": str(home)})

    def _predecessor(self, finding: Finding) -> Finding | None:
        """The same defect, stored under the id that an earlier release gave it."""
        descriptions = set(map(_description, finding.patterns))
        ids = [
            other.id
            for other in self.outlines()
            if other.id in finding.aliases or not descriptions.isdisjoint(map(_description, other.patterns))
        ]
        return next((old for old in self.find_all(ids) if _is_outdated(old) and not old.withdrawn), None)

    def _absorb(self, kept: Finding, other: Finding) -> Finding:
        changes = _shared(kept, other) | {
            "url": kept.url or other.url,
            "reopened": kept.reopened or other.reopened,
            "came_back": kept.came_back or other.came_back,
            "status": other.status if kept.status == "open" else kept.status,
        }
        return self._update(kept, changes)

    def update(self, prefix: str, **changes: Any) -> Finding:
        with self._writing():
            return self._update(self.get(prefix), changes)

    def attach(self, finding_id: str, name: str, data: bytes) -> None:
        with self._writing():
            write_file(Path(self.get(finding_id).path, name), data)

    def make_private(self, finding_id: str) -> Finding:
        with self._writing():
            finding = self.get(finding_id)
            privacy.hide(Path(finding.path))
            return self._update(finding, {"private": True})

    def claim(self, finding_id: str, repository: str) -> bool:
        """Note that the finding is being filed, unless it is or has been already."""
        with self._writing():
            finding = self.get(finding_id)
            return not (finding.url or finding.submitting) and bool(self._update(finding, {"submitting": repository}))

    def _update(self, finding: Finding, changes: dict[str, Any]) -> Finding:
        finding = finding.model_copy(update=changes)
        write_file(Path(finding.path, "finding.json"), _serialized(finding))
        self._outlines.pop(finding.id, None)
        with contextlib.suppress(OSError):  # it is another user's
            os.utime(self.root)  # running campaigns read the corpus again when this changes
        return finding

    def supersede(self, finding_id: str, entry: Entry) -> Finding:
        """Put a finding that was triaged again in the place of the stored one, whose id keeps working."""
        with self._writing():
            stored, new = self.get(finding_id), entry.finding
            old = stored.model_copy(update={"patterns": new.patterns + stored.patterns})  # ranked by its new trigger
            if new.id == old.id:
                return self._replace(old, Entry(_succeeding(old, new), entry.files))
            rival = self.find(new.id)
            if rival is None or rival.id == old.id:
                aliases = [name for name in new.aliases if not self.find(name)]
                rival = self._replace(None, Entry(new.model_copy(update={"aliases": aliases}), entry.files))
            elif new.precedence < rival.precedence or rival.withdrawn:
                rival = self._replace(rival, Entry(_succeeding(rival, new), entry.files))
            return self._merge(rival, old)

    def merge(self, keep: str, duplicate: str) -> Finding:
        """Make two findings one. The duplicate's folder moves inside the other's, and its id keeps working."""
        with self._writing():
            kept, other = self.get(keep), self.get(duplicate)
            if kept.id == other.id:
                raise MutfuzzError(f"{self.root}: {keep} and {duplicate} are one finding already")
            return self._merge(kept, other)

    def _merge(self, kept: Finding, other: Finding) -> Finding:
        kept = self._absorb(kept, other)
        Path(other.path).rename(Path(kept.path, f"merged-{other.id}"))
        return kept
