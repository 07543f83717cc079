import gzip

import numpy as np
import pytest
from scipy import sparse

from hcl_mm import HclError, Hierarchy
from hcl_mm.formats.features.arff import read_arff
from hcl_mm.samples import SampleTable

HEADER = "% made up\n@RELATION r\n@attribute 'a b' numeric\n@attribute c {x,'y, z'}\n"
HEADER += '@ATTRIBUTE class hierarchical 01/0,01/1,02\n@data\n'
ROWS = {
    'dense': "1.5, x, 01/0@02 % a comment\n?,'y, z',01\n\n0,?,?\n",
    'clus': "{1 1.5,3 01/0@02}\n{1 ?, 2 'y, z',3 01}\n{2 ?}\n",
    'weka': "{0 1.5,2 01/0@02}\n{0 ?, 1 'y, z',2 01}\n{1 ?}\n",
}


@pytest.mark.parametrize('kind', ROWS)
def test_dense_and_sparse_rows_with_nominal_and_missing_values(write, kind):
    samples = read_arff(write('a.arff.gz', gzip.compress((HEADER + ROWS[kind]).replace('\n', '\r\n').encode())))
    assert sparse.issparse(samples.features) == (kind != 'dense')
    features = sparse.csr_array(samples.features).toarray()
    np.testing.assert_array_equal(features, [[1.5, 1, 0], [np.nan, 0, 1], [0, np.nan, np.nan]])
    assert samples.labels == [['01/0', '02'], ['01'], []]
    assert samples.feature_names == ('a b', 'c=x', 'c=y, z')


def test_a_dag_header(write):
    header = '@attribute a numeric\n@attribute c hierarchical root/A,root/B,A/C,B/C\n@data\n?,C\n2e1,A\n'
    data = SampleTable.from_annotations(read_arff(write('a.arff', header)))
    assert data.hierarchy.parents == ((), (), (0, 1)) and data.labels.sum(axis=1).tolist() == [3, 1]
    np.testing.assert_array_equal(data.features, [[np.nan], [20]])


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('1,x', '2 values for 3'),
        ('one,x,02', "'a b' is 'one'"),
        ('1e99,x,02', 'Write a finite number'),
        ('1,w,02', "'w' is not a value of 'c'"),
        ('1,x,03', "'03' is not in"),
        ('{1 1,9 02}', 'too large'),
        ('{1 1,3 0', 'not a whole sparse row'),
    ],
)
def test_a_bad_row_is_refused_by_its_line(write, row, message):
    with pytest.raises(HclError, match=f'a.arff, line 8: .*{message}'):
        SampleTable.from_annotations(read_arff(write('a.arff', f'{HEADER}1,x,02\n{row}\n')))


NODES = {'ImCLEF07A': 96, 'ImCLEF07D': 46, 'Diatoms': 398, 'Enron': 56, 'cellcycle_FUN': 499, 'eisen_FUN': 461}
NODES |= {'cellcycle_GO': 4125, 'rcv1': 102}


@pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
def test_every_real_file_loads_with_its_node_count(real_data):
    files = [file for name in ('hmc', 'reuters_rcv1', 'clus_arff_samples') for file in real_data(name).glob('*.arff*')]
    counted = set()
    for file in files:
        samples = read_arff(file)
        assert samples.features.shape[0] == len(samples.ids)
        if samples.taxonomy is not None:
            data = SampleTable.from_annotations(samples)
            assert data.hierarchy == Hierarchy.from_file(file) and data.hierarchy.is_tree == ('GO' not in file.name)
            for name in filter(file.name.startswith, NODES):
                assert len(data.hierarchy) == NODES[name]
                counted.add(name)
    assert counted == NODES.keys()
