"""What suggest and predict put before a person, for boxes and visits, and that fit reads it back."""

import json
import re
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image

from hcl_mm import Classifier, HclError, Hierarchy, apis
from hcl_mm.encoders.embedder import features_of
from hcl_mm.io.boxes import BOX_COLUMNS, Box
from hcl_mm.samples.item import Item
from tests.photos import PATHS, TINY, read_table, tiny, write_photo, write_table

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
BOXES = [Box(0, 8, 32, 32), Box(48, 0, 32, 32)]
COLOURS = np.array([(220, 40, 40), (40, 220, 40), (40, 40, 220), (220, 220, 40)])


def trap(folder, visits, seed):
    """A row for each box. A visit has two frames, and a frame two animals of the visit's class."""
    random = np.random.default_rng(seed)
    rows = []
    for frame in range(2 * visits):
        pixels = random.uniform(0, 255, (48, 96, 3))
        for left, top, width, height in BOXES:
            pixels[top : top + height, left : left + width] = COLOURS[frame // 2 % 4] + random.normal(
                0, 20, (32, 32, 3)
            )
        file = write_photo(folder / f'{frame}.png', pixels)
        rows += [[file, PATHS[frame // 2 % 4], *box, f'{seed}-{frame // 2}', f'site {frame // 8}'] for box in BOXES]
    return pandas.DataFrame(rows, columns=['file', 'label', *BOX_COLUMNS, 'visit', 'site'])


@pytest.fixture(scope='module')
def fitted(tmp_path_factory):
    """The training boxes, new ones, and a model of visits whose taxonomy has a class that it never saw."""
    folder = tmp_path_factory.mktemp('trap')
    train, new = trap(folder / 'train', 20, 0), trap(folder / 'new', 8, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('HCL_MM_DATA', str(folder / 'data'))
        taxonomy = Hierarchy.from_paths([*PATHS, 'animal/lynx'])
        model = tiny(hierarchy=taxonomy, crops=True, per='visit').fit(train, false_alarms=0)
    return train, new, model


def scripts_of(page):
    parts = re.findall(r'type="application/json" id="(.*?)">(.*?)</script>', Path(page).read_text())
    return {name: json.loads(text) for name, text in parts}


def test_the_page_of_answers_has_each_box_with_its_visit_and_its_likest_examples(fitted):
    train, new, model = fitted
    apis.predict(model, new.drop(columns='label'), 'answers.html', examples=train)
    scripts = scripts_of('answers.html')
    content = scripts['content']
    names = [node['name'] for node in content['nodes']]
    assert 'animal/lynx' in names and content['purpose'] == 'answers'
    assert [(task['file'], names[task['answer'][0]], task['visit']) for task in content['tasks']] == list(
        zip(new['file'], new['label'], new['visit'])
    )
    cells = dict(zip(content['columns'], content['tasks'][1]['cells']))
    assert [cells[name] for name in (*BOX_COLUMNS, 'site')] == ['48', '0', '32', '32', 'site 0']

    both = pandas.concat([new, train])
    items = [Item(row.file, Box(row.left, row.top, row.width, row.height)) for row in both.itertuples()]
    encoder = model.model.encoder
    features = features_of(encoder, items)[:, : encoder.widths[0]].numpy()
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    features -= features.mean(0)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    for row, task in enumerate(content['tasks']):
        assert len(task['guesses']) == 3
        for node, _ in task['guesses']:
            members = len(new) + np.flatnonzero(train['label'] == names[node])
            likest = members[np.argsort(-features[members] @ features[row])[:3]]
            shown = [scripts[f'picture-{picture}']['name'] for other, picture in task['examples'] if other == node]
            assert set(shown) == {str(items[member]) for member in likest}


def test_a_page_of_too_many_or_of_rows_is_refused_before_the_work(fitted, monkeypatch):
    _, new, model = fitted
    monkeypatch.setattr('hcl_mm.reports.labelling.MOST_PAGE_PHOTOS', 10)
    with pytest.raises(HclError, match='at most 10 photos, and not 32'):
        apis.predict(model, new, 'answers.html')
    with pytest.raises(HclError, match='no feature rows'):
        apis.predict(Classifier().fit(np.eye(2).repeat(5, 0), [*'aaaaabbbbb']), np.eye(2), 'answers.html')


def test_suggest_picks_one_box_of_a_visit_and_its_table_is_fitted_with_the_users_groups(fitted):
    train, new, model = fitted
    pool = pandas.concat([new, train[:8]]).drop(columns='label')
    apis.suggest(pool, 20, 'queue.csv', model)
    rows = read_table('queue.csv')
    assert sorted(row['visit'] for row in rows) == sorted(set(new['visit']))
    write_table('queue.csv', rows[0], [(row | {'label': row['guess_1']}).values() for row in rows])
    again = tiny(crops=True, reading={'group': 'site'}).fit('queue.csv')
    assert again.result_.samples == 8 and sorted(again.classes_) == sorted(PATHS)


def test_a_random_sample_is_of_whole_visits_and_is_topped_up(fitted, cli):
    _, new, model = fitted
    new.drop(columns='label').to_csv('new.csv', index=False)
    first = apis.suggest('new.csv', 3, 'first.html', model, random=True)
    assert first['draw'].tolist() == [*'111122223333'] and set(first['pool']) == {'8'}
    assert first.groupby('ticket')['visit'].nunique().tolist() == [1, 1, 1] and 'guess_1' not in first
    content = scripts_of('first.html')['content']
    assert {'draw', 'pool', 'ticket'} < set(content['columns']) and content['purpose'] == 'sample'
    first.assign(label=['cat'] * 8 + [None] * 4).to_csv('first.csv', index=False)
    flags = ['--count', 4, '--random', '--crops', '--per', 'visit', '--seed', 7, '--checked', 'first.csv']
    more = cli('suggest', 'new.csv', *flags, '-o', 'more.csv', '--json')['rows']
    assert [row['draw'] for row in more] == [*'33334444'] and more[0]['ticket'] == first['ticket'][8]


def test_a_detectors_boxes_go_to_label_studio_and_come_back_the_same(fitted):
    _, new, model = fitted
    files = sorted(set(new['file']))
    detections = [
        dict(category='1', conf=0.9, bbox=[0.5, 0, 1 / 3, 2 / 3]),
        dict(category='2', conf=0.9, bbox=[0, 0, 0.2, 1]),
    ]
    images = [dict(file=Path(file).name, detections=detections) for file in files]
    Path('md.json').write_text(json.dumps(dict(images=images, detection_categories={'1': 'animal', '2': 'person'})))
    queue = apis.suggest(Path(files[0]).parent, 16, 'tasks.json', model, boxes='md.json', per='none')
    assert {tuple(box) for box in queue[list(BOX_COLUMNS)].to_numpy()} == {BOXES[1]} and len(queue) == 16
    assert 'perRegion="true"' in Path('tasks.xml').read_text()
    tasks = json.loads(Path('tasks.json').read_text())
    Path('export.json').write_text(
        json.dumps([dict(data=task['data'], annotations=task['predictions']) for task in tasks])
    )
    answers = model.predict('export.json', per='none')
    assert {tuple(box) for box in answers[list(BOX_COLUMNS)].to_numpy()} == {BOXES[1]}
    assert sorted(tiny(crops=True).fit('export.json').classes_) == sorted(PATHS)


def test_images_in_memory_are_suggested_by_their_positions():
    images = [Image.new('RGB', (32, 32), tuple(colour)) for colour in COLOURS.tolist()]
    assert sorted(apis.suggest(images, 9, 'queue.html', **TINY)['input']) == [*'0123']
    assert len(scripts_of('queue.html')) == 5
