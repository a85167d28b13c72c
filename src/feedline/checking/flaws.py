"""One thing that a check found."""

import re
from dataclasses import dataclass, replace

from feedline.checking.wording import in_flags
from feedline.data.findings import Finding

# Data opens in spite of these, but is likely to be incomplete or wrongly labelled.
_NOTED_PROBLEMS = ("wrong size", "doubtful box format", "unannotated split", "missing shards", "wrong count")
# How Findings words a fault that was skipped.
_LOSS = re.compile(r"; [^;]+ is left out$")


@dataclass(frozen=True, slots=True)
class Flaw(Finding):
    is_problem: bool = True
    """A problem would stop or mislead training, and fails the check. Anything else is a note."""
    sample: int | None = None
    """The position of a sample that shows it."""
    object: int | None = None
    """That sample's object, from 0."""


def with_bare_file(flaw: Flaw) -> Flaw:
    """A record dataset names a sample's file and record in one phrase; programs want the two apart."""
    file, separator, record = flaw.file.partition(", record ")
    if not separator:
        return flaw
    return replace(flaw, file=file, place=", ".join(filter(None, (f"record {record}", flaw.place))))


def from_finding(finding: Finding) -> Flaw:
    is_problem = finding.kind in _NOTED_PROBLEMS or _LOSS.search(finding.message) is not None
    return Flaw(finding.kind, finding.file, finding.place, in_flags(finding.message), is_problem)
