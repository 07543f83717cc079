"""What makes a command leave a sample out, or refuse the data: missing files, bad files, and rival labels."""

import os
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import sparse

from hcl_mm.errors import HclError, listing
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.loading import SPLIT_NAMES
from hcl_mm.samples.looks import unreadable
from hcl_mm.samples.table import SampleTable
from hcl_mm.samples.unreadable import check_unreadable
from hcl_mm.samples.unused import MISSING, UNREADABLE

RIVAL_LABELS = 'is an exact copy of a photo with another label'


def with_missing_files(table: SampleTable) -> SampleTable:
    """The rows whose file is not there get that reason."""
    is_missing = [item.file is not None and not os.path.exists(item.file) for item in table.items or ()]
    return table.with_reason(is_missing, MISSING) if any(is_missing) else table


def with_unreadable_files(table: SampleTable) -> SampleTable:
    """The rows that are to be used and cannot be read get that reason. Each file is opened once, ever."""
    if table.items is None:
        return table
    reasons = list(table.reasons or [None] * len(table))
    rows = [row for row, reason in enumerate(reasons) if not reason]
    for position, problem in unreadable([table.items[row] for row in rows]).items():
        reasons[rows[position]] = f'{UNREADABLE}: {problem}'
    return replace(table, reasons=reasons)


def check_files(table: SampleTable) -> None:
    """Refuse labelled data with a missing file, with an unreadable test file, or with many unreadable files."""
    reasons = table.reasons or [None] * len(table)
    if missing := [row for row, reason in enumerate(reasons) if reason == MISSING]:
        names = listing((table.ids[row] for row in missing), 4)
        file = (table.items or [])[missing[0]].file or ''
        folder = file.removesuffix(table.ids[missing[0]].replace('\\', '/')) or '.'
        hint = 'Check --files and --file-column.'
        raise HclError(f'{table.place(missing[0])}: there is no file for {names} under {folder}. {hint}')
    for split in SPLIT_NAMES:
        of_split = [reasons[row] or '' for row in np.flatnonzero(table.is_in(split))]
        problems = [reason.partition(': ')[2] for reason in of_split if reason.startswith(UNREADABLE)]
        source = table.source if table.is_in(split)[0] else f'The {SPLIT_NAMES[split]} data'
        check_unreadable(problems, len(problems) + of_split.count(''), source, split == 'test')


def readable(table: SampleTable) -> SampleTable:
    """The labelled samples that can be used."""
    table = with_unreadable_files(with_missing_files(table))
    check_files(table)
    return table.used()


def shared_groups(table: SampleTable) -> dict[tuple[str, str], list[str]]:
    """The groups that two splits both have."""
    if table.groups is None:
        return {}
    groups = {split: set(np.array(table.groups, object)[table.is_in(split)]) - {None} for split in SPLIT_NAMES}
    shared = {(first, second): sorted(groups[first] & groups[second]) for first, second in combinations(groups, 2)}
    return {splits: names for splits, names in shared.items() if names}


def check_groups(table: SampleTable) -> None:
    """Refuse splits that share a patient, camera or source."""
    for (first, second), names in shared_groups(table).items():
        raise HclError(
            f'{table.source}: the groups {listing(names, 4)} are in both the {SPLIT_NAMES[first]} and the '
            f'{SPLIT_NAMES[second]} data, so the scores would be too high. Keep each group in one split, or give all '
            'the data as one, with --split-column none. If the column names no groups, give --group none.'
        )


def without_rival_copies(table: SampleTable) -> SampleTable:
    """With one label a picture, copies that no class fits all of are left out. Feature rows may well be equal."""
    if table.items is None or not table.single_label:
        return table
    _, copies, counts = np.unique(content_ids(table), return_inverse=True, return_counts=True)
    members = sparse.csr_array((np.ones(len(table), np.int64), (copies, np.arange(len(table)))))
    agreeing = (members @ table.marks().astype(np.int64)).max(axis=1).toarray().ravel()
    return table.without((agreeing < counts)[copies], RIVAL_LABELS)
