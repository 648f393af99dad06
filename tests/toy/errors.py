from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict


def read(raised):
    last = raised.frames[-1] if raised.frames else None
    hints = set() if last and last.function == "check_range" else {Hint.OWN_SITE}
    if not raised.text:
        hints.add(Hint.SILENT)
    text = raised.text or (last.code if last else "")
    verdict = Verdict.UNSUPPORTED if raised.kind == "NotImplementedError" else Verdict.CRASH
    site = f"machine.py:{last.function}" if last else ""
    return Outcome(
        verdict, None, Symptom.RAISED, f"{raised.kind}: {text}", site, f"{raised.kind} {text}", frozenset(hints)
    )
