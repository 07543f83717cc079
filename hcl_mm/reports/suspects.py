"""Doubted labels as tasks for the review page."""

from collections.abc import Mapping, Sequence

from hcl_mm.classifier.auditing import Suspect
from hcl_mm.reports.labelling import Task


def suspect_task(task: Task, suspect: Suspect, labels: Sequence[int], is_tags: bool) -> Task:
    """``labels`` are the sample's most specific nodes. Accepting the change adds or removes the one doubted tag."""
    suggested = [suspect.suggestion] if suspect.suggestion >= 0 else []
    kept = [node for node in labels if is_tags and node != suspect.label]
    return task._replace(
        reason=suspect.reason,
        labels=labels if is_tags or suspect.label < 0 else [suspect.label],
        guesses=[(node, suspect.score) for node in suggested],
        answer=[*kept, *suggested] if is_tags or suggested else None,
    )


def likely_wrong_text(likely_wrong: Mapping[int, int]) -> str:
    """What :func:`likely_wrong` gives, as a sentence."""
    if not likely_wrong:
        return "Some are the model's own mistakes, and more so further down."
    *first, (count, wrong) = likely_wrong.items()
    parts = [*(f'{some:,} of the first {top:,}' for top, some in first), f'{wrong:,} of all {count:,}']
    return f"Likely to be wrong: about {', '.join(parts)}. The others are the model's own mistakes."
