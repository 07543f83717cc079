"""audit, and the report's labels to check, on made-up features and photos."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

from hcl_mm import HclWarning, apis
from hcl_mm.labelling import evidence
from tests.photos import PATHS, clusters, read_table, tiny
from tests.runs import image_folders

pytestmark = pytest.mark.usefixtures('own_folder')


def test_audit_covers_coarse_labels_tags_and_copies():
    rows, labels = clusters(300, spread=0.3)
    names = list(np.array(PATHS)[labels])
    names[3], names[4] = 'animal', 'animal'
    suspects = apis.audit((np.concatenate([rows, rows[[9, 8]]]), [*names, 'animal/cat', 'animal/dog']))
    assert sorted(suspects['input'][:2]) == ['300', '9'] and 'exact copy' in suspects['reason'][0]
    assert suspects.iloc[2].tolist()[:3] == ['3', 'animal', 'vehicle/car'] and suspects.attrs['likely_wrong'] == {3: 2}
    tags = pandas.DataFrame(np.eye(4)[labels] + np.eye(4)[labels // 2 * 2] > 0, columns=list('abcd'))
    tags.loc[0, 'd'], tags.loc[1, 'a'] = True, False
    suspects = apis.audit((rows, tags)).set_index('input')[:2]
    assert 'tag d seems not to apply' in suspects['reason']['0'] and suspects['suggestion']['1'] == 'a'
    with pytest.warns(HclWarning, match='the median class has too few scenes'):
        apis.audit((rows[:20], labels[:20]))


@pytest.mark.parametrize('chunk', [1000, 300])
def test_audit_finds_a_stray_in_a_burst_and_a_whole_wrong_burst_and_says_how_many_are_real(chunk, monkeypatch):
    monkeypatch.setattr(evidence, '_LEAST_CHUNK', chunk)
    monkeypatch.setattr(evidence, '_KERNEL_WORK', 1)
    random = np.random.default_rng(0)
    scenes = np.arange(960) // 6
    true = scenes % 8
    rows = 1.2 * np.eye(24)[true] + 0.22 * random.normal(size=(160, 24))[scenes] + 0.05 * random.normal(size=(960, 24))
    is_stray, in_wrong_burst = np.arange(960) % 61 == 40, np.isin(scenes, [1, 2, 3, 4, 5])
    labels = true ^ (is_stray | in_wrong_burst)
    table = pandas.DataFrame(rows).add_prefix('x').assign(label=[f'f{n // 2}/s{n}' for n in labels], group=scenes)
    table.to_csv('rows.csv', index=False)
    suspects = apis.audit('rows.csv', reading={'group': 'group', 'path_separator': '/'})
    top = suspects[: (labels != true).sum()]
    found = top['input'].astype(int).to_numpy()
    assert (labels != true)[found].mean() > 0.95 and 40 <= suspects['score'].sum() <= 55
    assert top['reason'][in_wrong_burst[found]].str.contains('whole scene').all()
    assert not top['reason'][is_stray[found]].str.contains('whole scene').any()
    assert (top['suggestion'] == [f'f{n // 2}/s{n}' for n in true[found]]).mean() > 0.95


def test_the_report_audits_the_training_split_and_writes_a_table_of_nodes(cli):
    image_folders(Path('train'), PATHS, 12)
    shutil.move('train/animal/cat/2-0.png', 'train/vehicle/car')
    tiny().fit('train').save('m.pth')
    doubtful = cli('report', 'm.pth', 'train', '-o', 'r.html', '--json')['doubtful']
    assert doubtful[0] == {'id': 'vehicle/car/2-0.png', 'given': 'vehicle/car', 'suggested': 'animal/cat'}
    assert str(Path('train/vehicle/car/2-0.png').absolute()) in Path('r-review.html').read_text()
    Path('mine-review.html').write_text('my own')
    assert 'is there already' in cli('report', 'm.pth', 'train', '-o', 'mine.html', status=2)
    cli('report', 'm.pth', 'train', '-o', 'r.csv', '--ignore', 'vehicle')
    samples = {row['label']: row['samples'] for row in read_table('r.csv')}
    assert len(samples) == 6 and (samples['animal'], samples['vehicle/car']) == ('35', '13')
