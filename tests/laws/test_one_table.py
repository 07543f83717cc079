"""Law 1: every door leads to the same table. Law 2: everything is accounted for."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hcl_mm import apis
from hcl_mm.classifier.training_set import training_set
from hcl_mm.errors import LeftOutWarning
from hcl_mm.io.boxes import Box
from hcl_mm.recipe import Recipe
from hcl_mm.samples import Item
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.reading import Reading
from tests.laws.worlds import DOORS, TASKS, World, as_csv, corrections, detector_file
from tests.photos import blocks, read_table, tiny, write_photo

pytestmark = pytest.mark.usefixtures('own_folder')


def row_of(item, labels, split):
    return item.load().tobytes(), frozenset(labels), split


def rows_of(table):
    names = np.array(table.classes)
    marks = table.labels.toarray() > 0
    return [row_of(item, names[row], split) for item, row, split in zip(table.items, marks, table.splits)]


@pytest.mark.parametrize(('seed', 'task'), enumerate(TASKS))
def test_every_door_leads_to_the_same_table(own_folder, seed, task):
    world = World(own_folder, task, seed)
    labelled = [sample for sample in world.samples if sample.labels]
    expected = Counter(row_of(Item(sample.file, _box(sample)), sample.labels, sample.split) for sample in labelled)
    sides = []
    for door in DOORS:
        if (arguments := door(world)) is None:
            continue
        crops = arguments.pop('crops', None)
        reader = DataReader(world.taxonomy, Reading(crops=crops))
        table = reader.read(arguments['data'], None, arguments.get('test'))
        assert Counter(rows_of(table.used())) == expected, door.__name__
        facts = apis.inspect(**arguments, hierarchy=world.taxonomy, crops=crops)
        assert facts.refusal is None and facts.samples - facts.unlabelled == len(labelled), door.__name__
        data = training_set(table, reader, Recipe())
        assert data.space.activation == ('sigmoid' if task == 'tags' else 'softmax'), door.__name__
        assert len(data.table) == sum(sample.split == 'train' for sample in labelled), door.__name__
        scenes = {}
        for row, scene in zip(rows_of(data.table), data.table.scenes):
            scenes.setdefault(scene, set()).add(row)
        sides.append((data.space.classes, set(map(frozenset, scenes.values()))))
    assert len(sides) >= 5 and all(side == sides[0] for side in sides)


def _box(sample):

    return sample.box and Box(*sample.box)


def test_boxes_give_the_same_model_and_every_command_the_same_rows(own_folder, cli):
    world = World(own_folder, 'boxes', 0)
    new = world.frame('test')
    models = [tiny(hierarchy=world.taxonomy).fit(**door(world)) for door in DOORS if door.__name__ in _WITH_BOXES]
    for model in models[1:]:
        np.testing.assert_allclose(model.predict_proba(new), models[0].predict_proba(new), atol=2e-3)
    models[0].save('m.pth')
    new.to_csv('new.csv', index=False)
    detections = detector_file('detector.json', world.of('test'))
    for inputs in (['new.csv'], ['photos/test', '--boxes', detections], ['test.json']):
        answers = cli('predict', 'm.pth', *inputs, '--json')
        assert sorted(answer['left'] for answer in answers) == sorted(new['left'])
        counts = cli('count', 'm.pth', *inputs, '--json')
        assert sum(row['answered'] for row in counts['counts']) == len(new)
    assert cli('report', 'm.pth', 'new.csv', '-o', 'r.html', '--json')['samples'] == len(new)


_WITH_BOXES = ('as_csv', 'as_coco', 'as_yolo')


@pytest.mark.parametrize('seed', range(2))
@pytest.mark.parametrize('door', ['folders', 'table'])
def test_everything_is_accounted_for(own_folder, cli, capsys, door, seed):
    world = World(own_folder, 'one label', seed, scenes=(44, 8))
    training = [sample for sample in world.of('train') if sample.labels]
    broken, unusable, twin = (training[row] for row in world.random.choice(range(1, 30), 3, replace=False))
    Path(broken.file).write_text('no image')
    rival = next(folder for folder in Path('photos/train').iterdir() if folder.name != twin.labels[0]) / 'twin.png'
    shutil.copy(twin.file, rival)
    leak = shutil.copy(training[-3].file, f'photos/test/{training[-3].labels[0]}/leak.png')
    write_photo(own_folder / 'photos/train/loose.png', blocks(world.random))
    Path('photos/train/cat/DSC_1.nef').write_bytes(b'raw')
    if door == 'folders':
        source = 'photos'
        total = sum(path.is_file() for path in Path(source).rglob('*'))
    else:
        source = as_csv(world)['data']
        with open(source, 'a') as table:
            table.write(f'{rival},{rival.parent.name},twin,\n{leak},{Path(leak).parent.name},leak,test\n')
            table.write('photos/train/loose.png,cat,loose,later\n')
        total = len(read_table(source))
    sources = [source, corrections('corrections.csv', {unusable.file: None})]
    total += 1

    facts = cli('inspect', *sources, '--json')
    assert facts['samples'] + len(facts['unused']) == total and all(entry['reason'] for entry in facts['unused'])
    with pytest.warns(LeftOutWarning) as caught:
        model = tiny().fit(sources)
    result = model.result_
    scored = facts['splits']['test'] - result.test['leak/samples']
    assert result.samples + scored + len(result.unused) == total and f'{len(result.unused) - 1} left out' in str(
        caught[-1].message
    )
    reasons = {Path(entry.input).name: entry.reason for entry in result.unused}
    assert 'another label' in reasons['twin.png'] and reasons['leak.png'] == 'was trained on'
    assert {'cannot be read', 'is marked as unusable'} <= {entry.kind for entry in result.unused}
    table = DataReader().read(sources).used()
    assert len({Path(file).resolve() for file in table.files}) == len(table)

    model.save('m.pth')
    photos = sum(path.is_file() for path in Path('photos/train').rglob('*'))
    capsys.readouterr()
    error = cli('predict', 'm.pth', 'photos/train', '-o', 'answers.csv', status=2)
    assert len(read_table('answers.csv')) == photos - 1 and '1 left out' in error.partition('error:')[2]


def test_a_file_that_two_sites_name_alike_is_never_taken_for_the_others(own_folder, cli):
    world = World(own_folder, 'one label', 0)
    shutil.rmtree('photos/train/cat')
    facts = cli('inspect', as_csv(world)['data'], '--json', status=2, output=True)
    assert sorted(facts['missing']) == sorted(
        str(Path(sample.file).relative_to(own_folder)) for sample in world.of('train') if sample.labels == ['cat']
    )
    assert facts['samples'] + len(facts['unused']) == len(world.samples)
