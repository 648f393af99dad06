"""Replay results in JUnit's XML."""

import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from mutfuzz.corpus.replay import Replayed
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Verdict


def junit(
    findings: Sequence[Finding], results: Mapping[str, Sequence[Replayed]], only_regressions: bool = False
) -> bytes:
    """A defect that still shows is a failure; with `only_regressions`, one that was never fixed is skipped."""

    def clean(text: str) -> str:
        return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "?", text)

    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="mutfuzz replay")
    for finding in findings:
        for result in results[finding.id]:
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=f"{finding.backend}-{result.tvm}",
                name=clean(f"{finding.id} {finding.shareable().title}"),
            )
            if result.verdict.is_finding and (result.was_fixed or not only_regressions):
                message = "regression" if result.was_fixed else result.change
                failure = ElementTree.SubElement(case, "failure", type=result.verdict, message=message)
                failure.text = None if finding.private else clean(result.message)
            elif result.verdict != Verdict.PASS:
                ElementTree.SubElement(case, "skipped", message=result.verdict)
    counts = {"tests": "testcase", "failures": "*/failure", "skipped": "*/skipped"}
    suite.attrib.update({name: str(len(suite.findall(path))) for name, path in counts.items()})
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
