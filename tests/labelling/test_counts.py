"""count, on synthetic photos with the tiny backbone."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import ExifTags, Image

from hcl_mm import Classifier, HclError, HclWarning, apis
from tests.photos import PATHS, clusters, read_table, tiny, write_table
from tests.runs import image_folders

pytestmark = pytest.mark.usefixtures('own_folder')
HOSTILE = '=</script><img src=x onerror="document.title=1">, "x"'
COLOURS = {'bulldog': (25, 25, 25), 'poodle': (229, 25, 25), 'cat': (25, 229, 25), 'car': (229, 229, 25)}


@pytest.fixture(scope='module')
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp('counts')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('HCL_MM_DATA', str(folder / 'data'))
        tiny().fit(image_folders(folder / 'train', PATHS, 20), false_alarms=0).save(folder / 'm.pth')
    return folder / 'm.pth'


def class_of(file):
    return PATHS[int(Path(file).name[0])]


def drawn(count, checked=None):
    sample = apis.suggest('new', count, random=True, checked=checked)
    return sample.assign(label=sample['input'].map(class_of))


def test_answered_is_what_predict_gives_and_the_leaves_add_up():
    rows, labels = clusters(1500, spread=0.55)
    classifier = Classifier().fit(rows[:800], np.array(PATHS)[labels[:800]], accuracy=0.95)
    batch = rows[800:][labels[800:] != 1]
    table = apis.count(classifier, batch).set_index('label')
    answers = classifier.predict(batch)
    assert table['answered'][:-1][lambda counts: counts > 0].to_dict() == answers['label'].value_counts().to_dict()
    assert table['answered']['animal/dog'] and not table['confirmed']['animal/dog/poodle']
    assert table['answered_below']['animal'] == answers['label'].str.startswith('animal/').sum()
    assert table['count'][table['leaf']].sum() == pytest.approx(len(batch))
    assert table['count_low']['animal/cat'] <= 175 <= table['count_high']['animal/cat'] < 250
    assert table['level']['animal/dog'] == 'level2' and table.attrs['unit'] == 'samples'
    classifier.model.stored = replace(classifier.model.stored, confusions=None)
    unbounded = apis.count(classifier, batch, 'c.html')
    assert set(unbounded['low']) == {0} and set(unbounded['high']) == {1} and 'no record' in unbounded.attrs['assumes']
    assert 'not confirmed' not in Path('c.html').read_text()


def test_tags_get_intervals_too():
    rows, labels = clusters(1600, spread=0.5)
    tags = pandas.DataFrame(np.eye(4)[labels] + np.eye(4)[labels // 2 * 2] > 0, columns=list('abcd'))
    kept = 800 + np.flatnonzero(labels[800:] < 3)
    table = apis.count(Classifier().fit(rows[:800], tags[:800]), rows[kept])[:4]
    true = tags.iloc[kept].sum().to_numpy()
    assert (table['count_low'] <= true).all() and (true <= table['count_high']).all()
    assert table['confirmed'].tolist() == [True, True, True, False]


def test_counts_by_site_and_month_and_the_page(model, cli, page):
    files = sorted(image_folders(Path('new'), PATHS, 6).glob('**/*.png'))
    rows = [
        [file, HOSTILE if 'cat' in str(file) else 'north', f'2024-{3 + 2 * (at % 2)}-9 10:00']
        for at, file in enumerate(files)
    ]
    write_table('sites.csv', ['file', 'Site', 'Timestamp'], rows)
    result = cli('count', model, 'sites.csv', '--by', 'site', '--by', 'month', '-o', 'c.html', '--json')
    seen = {(row['site'], row['month'], row['label']): row['answered'] for row in result['counts'] if row['answered']}
    assert seen == {
        (HOSTILE if 'cat' in path else 'north', month, path): 3 for path in PATHS for month in ('2024-03', '2024-05')
    }
    assert all(row['low'] <= row['share'] <= row['high'] for row in result['counts'])
    page.goto(Path('c.html').absolute().as_uri())
    assert page.title() == 'Counts of photos' and 'over time' in page.text_content('figcaption')
    assert page.locator('summary h2').first.text_content() == f'{HOSTILE} / 2024-03'
    write_table('one.csv', ['file'], [[file] for file in files[5:]])
    cli('count', model, 'one.csv', '-o', 'c.html')
    page.reload()
    page.locator('tr', has_text='not confirmed').get_by_role('link').click()
    page.wait_for_url('**/c-review.html')
    assert page.title() == 'Classes to confirm' and files[5].name in page.text_content('body')
    assert 'by folder' in cli('count', model, 'new', '--by', 'folder')
    assert 'has no dates' in cli('count', model, 'new', '--by', 'date', status=2)
    write_table('sites.csv', ['file', 'date'], [[files[0], '03/04/2024']])
    assert 'not clearly a date' in cli('count', model, 'sites.csv', '--by', 'month', status=2)


def test_boxes_photos_and_visits_with_dates_from_exif(model):
    """The first visit starts empty and runs past midnight, and the second has two classes."""
    frames = [('a', '01 23:59:58', []), ('b', '02 12:00:00', ['car', 'poodle']), ('a', '01 23:59:59', ['cat'])]
    frames += [('a', '02 00:00:00', ['cat'] * 3), ('c', '02 13:00:00', []), ('d', '02 14:00:00', ['person'])]
    random = np.random.default_rng(0)
    images = []
    for number, (_, time, subjects) in enumerate(frames):
        colours = [COLOURS.get(name, (0, 0, 255)) for name in [*subjects, *['person'] * 4][:4]]
        pixels = np.repeat(colours, 32, 0) + random.uniform(-25, 25, (32, 128, 3))
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f'2024:06:{time}'}
        Image.fromarray(pixels.astype(np.uint8)).save(f'{number}.png', exif=exif)
        boxes = [
            {'category': '2' if name == 'person' else '1', 'conf': 0.9, 'bbox': [at / 4, 0, 0.25, 1]}
            for at, name in enumerate(subjects)
        ]
        images.append({'file': f'{number}.png', 'detections': boxes})
    images.append({'file': '6.png', 'failure': 'Failure image access'})
    Path('6.png').write_bytes(b'cut')
    Path('md.json').write_text(json.dumps({'detection_categories': {'1': 'animal', '2': 'person'}, 'images': images}))
    write_table('t.csv', ['file', 'visit'], [[f'{at}.png', frame[0]] for at, frame in enumerate([*frames, 'e'])])

    def counted(**options):
        with pytest.warns(HclWarning) as caught:
            table = apis.count(model, 't.csv', 'c.html', boxes='md.json', **options)
        assert '6.png' in str(caught[-1].message)
        return table[table['answered'] > 0].set_index('label')

    others = {'animal/dog/poodle': 1, 'vehicle/car': 1, '(empty)': 2, 'person': 1}
    boxes = counted()
    assert boxes['answered'].to_dict() == {'animal/cat': 4, **others}
    assert (boxes.attrs['unit'], boxes.attrs['counted']) == ('boxes', 7) and '2 empty photos' in boxes.attrs['summary']
    assert counted(per='photo')['answered'].to_dict() == {'animal/cat': 2, **others}
    visits = counted(per='visit', by='date')
    assert visits['answered'].to_dict() == {'animal/cat': 1, **others, '(empty)': 1} and visits.attrs['counted'] == 4
    assert visits['count'].to_numpy() == pytest.approx(visits['answered'].to_numpy(), abs=0.1)
    assert visits.loc['animal/cat', ['date', 'individuals', 'most_in_frame']].tolist() == ['2024-06-01', 3, 3]
    with pytest.warns(HclWarning):
        sample = apis.suggest('t.csv', 9, model=model, random=True, boxes='md.json', per='visit')
    sample['label'] = np.where(sample['visit'] == 'a', 'cat', np.where(sample['left'] > 0, 'poodle', 'car'))
    checked = counted(per='visit', checked=sample)
    assert checked['count_low'].tolist() == checked['count_high'].tolist() == visits['answered'].tolist()
    with pytest.raises(HclError, match="the visit 'a' has several values of 'file'"):
        apis.count(model, 't.csv', by='file', boxes='md.json', per='visit')


def test_a_checked_sample_survives_sorting_half_labelling_and_later_arrivals(model, cli):
    image_folders(Path('new/may'), PATHS, 30)

    def cats(*samples, **options):
        table = apis.count(model, 'new', checked=samples, **options)
        return table[table['label'] == 'animal/cat'][['low', 'high']].to_numpy().tolist()

    sample = drawn(80)
    stopped = sample.assign(label=sample['label'][:60])
    [[low, high]] = cats(stopped.sort_values('input'))
    assert [[low, high]] == cats(stopped) and 0.15 < low < 0.25 < high < 0.36
    half = sample.sort_values('input', ignore_index=True)
    with pytest.warns(HclWarning, match='were skipped or not reached'):
        [[low, high]] = cats(half.assign(label=half['label'][:40]))
    assert low <= 0.25 <= high

    Path('new/june').mkdir()
    for file in image_folders(Path('cats'), PATHS[:3], 120).glob('**/2-*.png'):
        file.rename(Path('new/june') / file.name)
    with pytest.warns(HclWarning, match=r'came after it was drawn.* --random --count 80'):
        [[low, high]] = cats(sample)
    assert low <= 150 / 240 <= high
    more = drawn(120, sample)
    sample.to_csv('sample.csv', index=False)
    more.to_csv('more.csv', index=False)
    result = cli('count', model, 'new', '--checked', 'sample.csv', '--checked', 'more.csv', '-o', 'c.csv', '--json')
    cat = next(row for row in result['counts'] if row['label'] == 'animal/cat')
    assert 0.57 < cat['low'] <= 150 / 240 <= cat['high'] < 0.68 and result['warning'] is None
    assert len(read_table('c.csv')) == len(result['counts'])

    own = apis.count(model, 'new/may', checked=sample[['input', 'label']])
    assert 'does not record' in own.attrs['assumes'] and own['confirmed'][:-1].all()
    with pytest.raises(HclError, match='not drawn at random'):
        cats(sample[['input', 'label']].assign(reason='the model is unsure'))
    with pytest.raises(HclError, match='did not write'):
        cats(sample.assign(ticket='1E+14'))
