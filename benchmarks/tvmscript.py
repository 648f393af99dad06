"""How many findings behind the importers have a test in TVMScript that fails, and succeeds without its culprit."""

import argparse
import re
from pathlib import Path

from mutfuzz.corpus import second_scripts
from mutfuzz.corpus.replay import Environment
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Verdict


def without_culprit(finding: Finding, script: str) -> str | None:
    """None if the script has no line of its own for the culprit, which then cannot be left out.

    A kernel cannot run on a GPU unscheduled, so a rule gives way to the fallback rule, as it does in TVM's pipeline.
    """
    name = re.escape((finding.culprit or "").removeprefix("dlight."))
    call = rf"(mod = .*relax\.transform|mod = on_one_thread.*dlight\.gpu|sch)\.{name}\(.*"
    changed, count = re.subn(rf"(?m)^( *){call}$", r"\1pass", script)
    if not count and name != "Fallback":
        changed, count = re.subn(rf"dlight\.gpu\.{name}\(", "dlight.gpu.Fallback(", script)
    return changed if name and count else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, default=Path("corpus"))
    deep = [finding for finding in Corpus(parser.parse_args().corpus).findings() if finding.is_deep]
    good = 0
    with Environment() as environment:
        for finding in deep:
            script = second_scripts.stored(finding)
            replayed = environment.replay_instead(finding, script) if script else None
            control = without_culprit(finding, script) if script else None
            without = environment.replay_instead(finding, control).verdict if control else None
            good += bool(replayed and replayed.verdict.is_finding and without in (None, Verdict.PASS))
            seen = f"{replayed.verdict} on {replayed.device}" if replayed else "no script"
            print(
                finding.id,
                finding.culprit or finding.stage,
                seen,
                f"without it: {without}" if without else "",
                flush=True,
            )
    print(f"{good} of {len(deep)}")


if __name__ == "__main__":
    main()
