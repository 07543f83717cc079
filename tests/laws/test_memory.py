"""Law 6: a model remembers."""

import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from hcl_mm import Classifier
from hcl_mm.classifier import planning, tuning
from hcl_mm.heads.judging import Lead
from hcl_mm.recipe import Recipe
from tests.laws.worlds import NAMES, World, assert_same_file, corrections, detector_file
from tests.photos import TINY, TINY_FLAGS, blocks, write_photo, write_table

pytestmark = pytest.mark.usefixtures('own_folder')
GOALS = ('precision', 'f1')  # only calibrate takes these
# Each has a value other than its default in some case.
CASES = {
    'table': dict(
        hierarchy='taxonomy.txt',
        rename={'bulldog': 'poodle'},
        reading={'group': 'visit', 'label_columns': ['number']},
        files='photos',
        classes='classes.txt',
        scenes=False,
        seed=3,
        weights='own.safetensors',
        accuracy=0.8,
        assurance=0.7,
        false_alarms=0.2,
    ),
    'coarse labels': dict(hierarchy='taxonomy.txt', inner_labels='class', int8=False, time_limit=60),
    'boxes': dict(crops=True, min_detection=0.5, per='visit'),
    'tags by precision': dict(precision=0.7),
    'tags by f1': dict(f1=True, ignore=['cat']),
    'fine-tune': dict(
        hierarchy='taxonomy.txt', preset='standard', weights='own.safetensors', hcl=True, difficulty=True
    ),
}


def test_the_cases_have_every_option():
    assert {*TINY, *(name for options in CASES.values() for name in options)} == {
        field.name for field in fields(Recipe)
    }


def data_for(case, folder):
    """The arguments of ``fit`` that are data, and no options."""
    task = {'table': 'one label', 'fine-tune': 'one label'}.get(case, 'tags' if 'tags' in case else case)
    world = World(folder, task, 0, has_blanks=False)
    frame = world.frame('train')
    if case == 'table':
        Path('classes.txt').write_text('\n'.join(NAMES))
        frame['input'] = [Path(file).relative_to(folder / 'photos') for file in frame['input']]
        frame.assign(number=frame['label'].map(NAMES.index), label='wrong').to_csv('labels.csv', index=False)
        return dict(data='labels.csv')
    if case == 'boxes':
        photos = frame.groupby(['input', 'visit'])['label'].agg('|'.join).reset_index()
        return dict(data=photos, boxes=detector_file('detector.json', world.of('train')))
    return dict(data=frame)


@pytest.mark.parametrize(
    'case', [pytest.param(case, marks=[pytest.mark.plugin] * (case == 'fine-tune')) for case in CASES]
)
def test_a_fit_from_a_model_on_the_same_data_gives_that_model(own_folder, monkeypatch, case):
    monkeypatch.setattr(planning, 'EPOCHS', 1)
    monkeypatch.setattr(tuning, 'lead_of', lambda *_: Lead(2, 1))
    torch.manual_seed(1)
    save_file(timm.create_model('test_vit', img_size=32).state_dict(), 'own.safetensors')
    data = data_for(case, own_folder)
    options = {'preset': 'fast'} | TINY | CASES[case]
    goal = {name: options.pop(name) for name in GOALS if name in options}
    first = Classifier().fit(**data, **options)
    if goal:
        first.calibrate(**goal)
    first.save('first.pth')
    second = Classifier().fit(**data, previous='first.pth')
    assert_same_file(Classifier.load('first.pth'), second)
    assert not any('Unlike the earlier' in note for note in second.result_.notes)
    assert first.model.recipe.chosen().keys() >= CASES[case].keys()


def test_three_months(own_folder, cli):
    """New photos, new sites, a new class, a merge of two classes, corrections, and a moved folder."""
    random = np.random.default_rng(0)
    colours = dict(fox=(250, 0, 0), wolf=(0, 250, 0), jay=(0, 0, 250), crow=(0, 0, 180), deer=(250, 250, 0))
    places = dict(fox='mammal/fox', wolf='mammal/wolf', jay='bird/jay', crow='bird/crow', deer='mammal/deer')

    def photograph(folder, name, count):
        pictures = (0.6 * np.array(colours[name]) + 0.4 * blocks(random) for _ in range(count))
        return [
            write_photo(own_folder / folder / f'IMG_{number}.png', picture) for number, picture in enumerate(pictures)
        ]

    def month(name, species):
        """A table of new photos from three new sites."""
        rows = [
            [file, places[kind], f'{name} {site}']
            for site in range(3)
            for kind in species
            for file in photograph(f'{name}/{site}/{kind}', kind, 2)
        ]
        return write_table(f'{name}.csv', ['input', 'label', 'site'], rows)

    for name in ('fox', 'wolf', 'jay', 'crow'):
        photograph(f'photos/{places[name]}', name, 10)
    stray = shutil.move('photos/mammal/wolf/IMG_9.png', 'photos/mammal/fox/stray.png')
    january = month('january', ['fox', 'wolf', 'jay', 'crow'])
    flags = ['--preset', 'fast', *TINY_FLAGS, '--group', 'site', '--accuracy', 0.8, '--false-alarms', 0.1]
    first = cli('fit', 'photos', january, *flags, '-o', '1.pth', '--json')

    february = month('february', ['fox', 'deer'])
    error = cli('fit', february, '--from', '1.pth', '-o', '2.pth', status=2)
    assert "3 classes of 1.pth: 'bird/crow', 'bird/jay', 'mammal/wolf'" in error and '--drop-classes' in error
    assert 'names no groups' in cli('fit', 'photos', '--from', '1.pth', '-o', '2.pth', status=2)
    fixes = corrections(
        'fixes.csv', {own_folder / stray: 'mammal/wolf', own_folder / 'photos/bird/jay/IMG_0.png': None}
    )
    second = cli('fit', 'photos', january, february, fixes, '--from', '1.pth', '-o', '2.pth', '--json')
    assert second['samples'] == first['samples'] + 12 - 1 and second['calibration']['accuracy'] == 0.8
    assert second['scenes'] <= first['scenes'] + 3 and 'mammal/deer' in Classifier.load('2.pth').classes_

    shutil.move('photos/mammal', 'photos/beast')
    renames = write_table('renames.csv', ['old', 'new'], [['jay', 'corvid'], ['crow', 'corvid'], ['mammal', 'beast']])
    march = month('march', ['fox', 'wolf', 'jay'])
    sources = ['photos', january, february, fixes, march]
    third = cli('fit', *sources, '--from', '2.pth', '--rename', renames, '-o', '3.pth', '--json')
    model = Classifier.load('3.pth')
    assert model.classes_ == ['beast/deer', 'beast/fox', 'beast/wolf', 'bird/corvid']
    assert third['samples'] == second['samples'] + 18 and model.model.rule.flag.false_alarms == 0.1
    assert third['previous']['old'] > 90 and not third['previous']['worse']  # a jay for a crow is right now
    provenance = [Classifier.load(f'{number}.pth').model.stored.provenance for number in (2, 3)]
    assert (provenance[1].look_up(provenance[1].parts, provenance[0].contents) >= provenance[0].parts).all()
    assert model.model.stored.counts[model.classes_.index('beast/wolf')] == 10 + 6 + 6
    assert_same_file(model, Classifier().fit(sources, previous='3.pth'))

    april = month('april', ['fox', 'wolf', 'crow'])
    with open(april, 'a') as table:
        table.writelines(f'{file},beast/fox,march 0\n' for file in photograph('late', 'fox', 4))
    assert cli('report', '3.pth', april, '-o', 'r.html', '--json')['samples'] == 18
    assert 'count as 3' in cli('calibrate', '3.pth', april, '-o', '4.pth', status=2)
