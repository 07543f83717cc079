import numpy as np
import pytest
from hypothesis import given

from hcl_mm import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.samples import SampleTable
from hcl_mm.samples.splitting import fair_parts, part_of
from tests.plain import TREE, seeds

N = np.nan


def labelled(labels, single_label, inner_labels, **more):
    samples = Annotations('a.csv', list(map(str, range(len(labels)))), labels, **more)
    return SampleTable.from_annotations(samples, TREE, None, single_label, inner_labels)


def test_each_meaning_of_an_inner_label():
    labels = [['dog'], ['cat'], ['vehicle']]
    single = labelled(labels, True, 'unknown')
    np.testing.assert_array_equal(single.targets([0, 1, 2]), [[N, N, 0, 0], [0, 0, 1, 0], [0, 0, 0, N]])
    assert single.counts().tolist() == [0.5, 0.5, 1, 1] and single.known().ids == ['1']
    np.testing.assert_array_equal(single.over(TREE).targets([0, 2]), [[1, 1, N, N, 0, 0, 0], [0, 0, 0, 0, 0, 1, 1]])
    np.testing.assert_array_equal(labelled(labels, False, 'unknown').targets([0]), [[1, 1, N, N, 0, 0, 0]])
    np.testing.assert_array_equal(labelled(labels, False, 'class').targets([0]), [[1, 1, 0, 0, 0, 0, 0]])
    with pytest.raises(HclError, match="a.csv, sample '0': 'dog' is not among the 4 classes.*inner_labels='unknown'"):
        labelled(labels, True, 'class')


def test_a_folder_above_others_is_a_class_only_in_the_old_meaning():
    labels, folders = [['dog'], ['poodle'], ['vehicle']], ('dog', 'poodle', 'vehicle')
    assert labelled(labels, True, 'class', classes=folders).classes == folders
    assert labelled(labels, True, 'unknown', classes=folders).classes == ('poodle', 'vehicle')


def test_a_tables_unknown_cell_leaves_its_ancestors_unknown_unless_they_are_true():
    data = labelled([['cat'], []], False, 'class', unknown=[['poodle'], ['car']])
    np.testing.assert_array_equal(data.targets([0, 1]), [[1, N, 0, N, 1, 0, 0], [0, 0, 0, 0, 0, N, N]])


def test_a_seeded_split_is_what_it_was():
    order = np.random.RandomState(4).permutation(20)
    data = labelled([['cat']] * 20, True, 'class')
    for part, rows in (('test', order[:4]), ('val', order[4:6]), ('train', order[6:])):
        assert part_of(data, part, 0.1, 0.2, 4).ids == list(map(str, sorted(rows)))


@given(seed=seeds)
def test_a_fair_split_keeps_every_class_for_training_and_cuts_no_group(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 120)
    rows = [np.minimum(random.geometric(0.3, random.integers(1, 2 + seed % 3)), 20) - 1 for _ in range(count)]
    labels, groups = index_rows(rows, 20), list(map(str, random.integers(0, 15, count))) if seed % 2 else None
    parts = fair_parts(labels, groups, (0.2, 0.1), seed)
    assert sorted(np.concatenate(parts)) == list(range(count))
    assert set(labels[parts[2]].indices) == set(labels.indices)
    assert np.array_equal(parts[0], fair_parts(labels, groups, (0.2, 0.3), seed)[0])
    if groups:
        assert sum(len({groups[row] for row in part}) for part in parts) == len(set(groups))


@given(seed=seeds)
def test_a_fair_split_gives_each_class_its_share(seed):
    sizes = np.random.default_rng(seed).integers(5, 60, 8)
    classes = np.repeat(np.arange(8), sizes)
    test, val, _ = fair_parts(index_rows(classes[:, None], 8), None, (0.2, 0.1), seed)
    assert np.abs(np.bincount(classes[test], minlength=8) - 0.2 * sizes).max() <= 1
    assert np.abs(np.bincount(classes[val], minlength=8) - 0.1 * sizes).max() <= 1.2
