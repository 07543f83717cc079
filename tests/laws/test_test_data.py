"""Law 3: test data influences nothing."""

import shutil
from pathlib import Path

import pytest

from tests.laws.worlds import NAMES, TASKS, World, as_csv, as_folders, as_frame, assert_same_file
from tests.photos import blocks, tiny, write_photo

pytestmark = pytest.mark.usefixtures('own_folder')


def tamper(world):
    """Every test label changes. One becomes two, one a new class, and some photos become training photos or noise."""
    tests = world.of('test')
    for sample in tests:
        sample.labels = [NAMES[(NAMES.index(sample.labels[0]) + 1) % 4]]
    tests[0].labels = NAMES[:2] if world.task != 'boxes' else tests[0].labels
    tests[1].labels = ['aardvark']
    for sample, source in zip(tests[2:5], world.of('train')):
        shutil.copy(source.file, sample.file)
    write_photo(Path(tests[-1].file), blocks(world.random, 64)[:32])


@pytest.mark.parametrize(('seed', 'task'), enumerate(TASKS))
def test_changing_the_test_data_changes_nothing_in_the_model(own_folder, seed, task):
    world = World(own_folder, task, seed)
    door = (as_frame, as_csv)[seed % 2]
    options = {} if task == 'tags' else dict(accuracy=0.8, per='visit' if task == 'boxes' else None)
    before = tiny().fit(**door(world), **options)
    tamper(world)
    after = tiny().fit(**door(world), **options)
    assert_same_file(before, after)
    assert before.result_.validation == after.result_.validation and before.result_.test != after.result_.test
    assert_same_file(before, tiny().fit(world.frame().query('split != "test"').drop(columns='split'), **options))


def test_nor_does_a_class_folder_that_only_the_test_data_has(own_folder):
    world = World(own_folder, 'one label', 0)
    before = tiny().fit(**as_folders(world))
    shutil.move('photos/test/cat', 'photos/test/ant')
    with pytest.warns(match="no sample of 'ant', so those count as wrong"):
        after = tiny().fit(**as_folders(world))
    assert_same_file(before, after)
    wrong = sum(sample.labels == ['cat'] for sample in world.of('test'))
    assert after.result_.test['class/top1'] <= 100 - 100 * wrong / len(world.of('test')) + 1e-6
    assert after.evaluate('photos/test') == after.result_.test
