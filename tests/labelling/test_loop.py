"""suggest, the page, audit, fit --from, the unfamiliar flag and count, on synthetic photos."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

from hcl_mm import Classifier, HclWarning, apis
from hcl_mm.encoders.cache import EncoderCache
from tests.photos import PATHS, TINY, TINY_FLAGS, clusters, read_table, tiny, write_table
from tests.runs import image_folders

pytestmark = pytest.mark.usefixtures('own_folder')
HOSTILE = '=</script><img src=x onerror="document.title=1">, "x"'


def class_of(file):
    return PATHS[int(Path(file).name[0])]


def download(page, path):
    with page.expect_download() as event:
        page.click('#download')
    event.value.save_as(path)


def test_the_whole_loop(own_folder, write, cli, page, monkeypatch):
    (own_folder / 'pool').mkdir()
    for file in image_folders(own_folder / 'sorted', PATHS, 16).glob('**/*.png'):
        shutil.move(file, own_folder / 'pool')
    write('tree.txt', '\n'.join(PATHS))
    tree = ['--hierarchy', 'tree.txt']
    queue = cli('suggest', 'pool', '--count', 36, *tree, *TINY_FLAGS, '-o', 'queue.html', '--json')['rows']
    assert {class_of(row['input']) for row in queue[:4]} == set(PATHS)

    errors = []
    page.on('pageerror', lambda error: errors.append(error))
    page.goto((own_folder / 'queue.html').as_uri())
    assert page.get_attribute('#photo svg', 'viewBox') == '0 0 32 32'
    wrong = next(row['input'] for row in queue[10:] if 'cat' in class_of(row['input']))
    for number, row in enumerate(queue):
        assert page.text_content('#file') == row['input']
        if number == 5:
            page.keyboard.press('ArrowRight')
            page.reload()
            continue
        page.fill('#search', 'car' if row['input'] == wrong else class_of(row['input']).rpartition('/')[2])
        page.keyboard.press('Enter')
    assert page.text_content('#only-done') == '35 done'
    download(page, own_folder / 'downloads/labels.csv')
    labels = (own_folder / 'downloads/labels.csv').read_bytes()

    fit = ['fit', 'downloads/labels.csv']
    first = cli(*fit, *tree, *TINY_FLAGS, '--preset', 'fast', '--unlabelled', 'pool', '-o', 'first.pth', '--json')
    assert first['samples'] == 35 and '29 unlabelled photos' in first['notes'][-1]
    suspects = cli('audit', *fit[1:], *tree, *TINY_FLAGS, '-o', 'suspects.html', '--json')['rows']
    assert [suspects[0][key] for key in ('input', 'label', 'suggestion')] == [wrong, 'vehicle/car', 'animal/cat']
    page.goto((own_folder / 'suspects.html').as_uri())
    page.fill('#search', 'cat')
    page.keyboard.press('Enter')
    download(page, own_folder / 'downloads/corrections.csv')

    more = cli('suggest', 'pool', '--count', 8, '--model', 'first.pth', '-o', 'more.csv', '--json')['rows']
    assert {row['input'] for row in more} & {row['input'] for row in queue} <= {queue[5]['input']}
    assert all(row['guess_1'] == class_of(row['input']) for row in more)
    image_folders(own_folder / 'next', PATHS, 2)
    rows = read_table('more.csv')
    write_table('more.csv', rows[0], [(row | {'label': row['guess_1']}).values() for row in rows])
    embedded = []
    monkeypatch.setattr(
        EncoderCache, '_add', lambda cache, batch, add=EncoderCache._add: embedded.extend(batch) or add(cache, batch)
    )
    sources = ['downloads/corrections.csv', 'more.csv', 'next']
    second = cli(*fit, *sources, *tree, '--from', 'first.pth', '-o', 'second.pth', '--json')
    assert second['samples'] == 35 + 8 + 8 == len(embedded) + 43 and second['validation']['class/top1'] == 100
    assert second['previous']['new'] == 100 and second['previous']['samples'] == 51 and not second['previous']['worse']
    old, new = (Classifier.load(name).model.stored.provenance for name in ('first.pth', 'second.pth'))
    parts = dict(zip(new.contents.tolist(), new.parts.tolist()))
    assert [parts[content] for content in old.contents.tolist()] == old.parts.tolist()
    assert (own_folder / 'downloads/labels.csv').read_bytes() == labels and not errors


def test_the_page_keeps_names_as_text_and_takes_coarse_and_new_classes(own_folder, page):
    image_folders(own_folder / 'pool', ['a', 'b'], 2)
    queue = apis.suggest(
        'pool', 3, 'q.html', hierarchy=write_table('t.txt', PATHS[:1], [[p] for p in PATHS[1:]]), **TINY
    )
    page.goto((own_folder / 'q.html').as_uri())
    page.fill('#search', 'DOG')
    page.keyboard.press('Enter')
    page.fill('#search', HOSTILE.replace('/', ''))
    page.click('#matches button:has-text("New class")')
    page.select_option('#new-parent', '/')
    page.keyboard.press('Enter')
    download(page, own_folder / 'labels.csv')
    assert [row['input'] for row in read_table('labels.csv')] == list(queue['input'][:2])
    assert set(tiny().fit('labels.csv').classes_) == {'animal/dog', HOSTILE.replace('/', '')}


def test_a_later_fit_names_the_classes_that_got_worse():
    rows, labels = clusters(400, spread=0.5)
    names = np.array(PATHS)[labels]
    first = Classifier().fit(rows[:200], names[:200])
    more_rows = np.concatenate([rows, clusters(1200, 1, spread=0.5)[0][2::4]])
    previous = Classifier().fit(more_rows, [*names, *['animal/lynx'] * 300], previous=first).result_.previous
    assert previous['samples'] == 700 and previous['worse'][0]['name'] == 'animal/cat'


@pytest.fixture
def model(own_folder):
    image_folders(own_folder / 'train', PATHS, 30)
    return tiny().fit('train', accuracy=0.9).save('m.pth')


def test_new_classes_are_flagged_get_no_leaf_and_are_grouped_to_be_named_once(own_folder, model, cli, capsys, page):
    image_folders(own_folder / 'stream', [*PATHS, 'x', 'y', 'z', 'w'], 10)
    cli('predict', 'm.pth', 'stream', '-o', 'out.csv')
    rows = read_table('out.csv')
    flagged = [row for row in rows if row['unfamiliar'] == 'True']
    assert sum(Path(row['input']).name >= '4' for row in flagged) == 40 and len(flagged) <= 46
    assert not {row['label'] for row in flagged} & set(PATHS)
    with pytest.warns(HclWarning, match='does not cover it'):
        assert apis.count(model, 'stream')['count'].iloc[-1] == len(flagged)
    queue = apis.suggest('stream', 24, 'q.html', model)
    kinds = (
        queue[queue['cluster'] > 0].groupby('cluster')['input'].agg(lambda files: {Path(f).parent.name for f in files})
    )
    assert sorted(map(sorted, kinds)) == [['w'], ['x'], ['y'], ['z']]
    page.goto((own_folder / 'q.html').as_uri())
    page.click('#relatives')
    assert page.locator('.pick[aria-pressed=true]').count() == 3


def test_an_unfamiliar_sample_gets_the_ancestor_that_it_belongs_under():
    random = np.random.default_rng(0)
    labels = np.arange(3000) % 30
    centres = 3 * np.eye(5, 60)[np.arange(30) // 6] + 3 * np.eye(30, 60, 5)
    rows = centres[labels] + 0.4 * random.normal(size=(3000, 60))
    names = np.array([f'family {label // 6}/species {label}' for label in labels])
    is_known = labels % 6 > 0
    model = Classifier().fit(rows[:1500][is_known[:1500]], names[:1500][is_known[:1500]])
    with pytest.warns(HclWarning):
        answers = model.predict(np.concatenate([rows[1500:], 4 * np.eye(60)[50:]]))
    known, hidden = answers[:1500][is_known[1500:]], answers[:1500][~is_known[1500:]]
    assert 0.01 < known['unfamiliar'].mean() <= 0.06 and hidden['unfamiliar'].all()
    assert (hidden['label'] == [name[:8] for name in names[1500:][~is_known[1500:]]]).mean() > 0.8
    assert answers[1500:]['unfamiliar'].all() and answers[1500:]['label'].isna().all()


def test_suggest_asks_for_the_leaf_of_a_coarse_label_and_writes_tasks_for_label_studio(own_folder, model, cli):
    files = sorted(image_folders(own_folder / 'a b', PATHS, 1).glob('**/*.png'))
    write_table('t.csv', ['file', 'label'], zip(files, ['animal/cat', 'dog', 'poodle', '']))
    queue = cli(
        'suggest', 't.csv', '--count', 9, '--model', 'm.pth', '--format', 'label-studio', '-o', 't.json', '--json'
    )
    by_file = {row['input']: row for row in queue['rows']}
    assert (
        by_file.keys() == {str(files[1]), str(files[3])}
        and 'coarse label animal/dog' in by_file[str(files[1])]['reason']
    )
    task = json.loads(Path('t.json').read_text())[0]
    assert unquote(task['data']['image']) == f'/data/local-files/?d={queue["rows"][0]["input"][1:]}'
    config = ElementTree.parse('t.xml').find('Taxonomy')
    (result,) = task['predictions'][0]['result']
    assert (result['from_name'], result['to_name']) == (config.get('name'), config.get('toName'))
    assert config.find('/'.join(f'Choice[@value="{step}"]' for step in result['value']['taxonomy'][0])) is not None


def test_an_unreadable_photo_in_a_pool_is_named_and_left_out(own_folder):
    image_folders(own_folder / 'train', PATHS, 8)
    image_folders(own_folder / 'pool', PATHS, 5, 24)
    (own_folder / 'pool/cut.jpg').write_bytes(b'\xff\xd8\xff')
    with pytest.warns(HclWarning, match='cannot be read: 1'):
        model = tiny().fit('train', unlabelled='pool')
    for options in (TINY, dict(model=model), dict(random=True)):
        with pytest.warns(HclWarning, match='cut.jpg'):
            assert len(apis.suggest('pool', 30, **options)) == 20
    with pytest.warns(HclWarning, match='cut.jpg'):
        assert apis.count(model, 'pool').attrs['counted'] == 20
