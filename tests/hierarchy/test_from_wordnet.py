import pytest

from hcl_mm.errors import HclError
from hcl_mm.hierarchy.from_wordnet import from_wordnet, imagenet_hierarchy, imagenet_ids
from hcl_mm.hierarchy.hierarchy import Hierarchy
from tests import wordnet_support
from tools.benchmarks.word_senses import cifar_truth

wordnet = wordnet_support.wordnet
pytestmark = pytest.mark.usefixtures('wordnet')


def paths(classes, overrides=None):
    tree, _ = from_wordnet(classes, overrides)
    assert tree.is_tree
    assert tree.names[: len(classes)] == tuple(classes)
    assert all(len(children) > 1 for children in tree.children[len(classes) :])
    return ['/'.join(tree.path(node)) for node in range(len(classes))]


def sense(name, *context):
    return from_wordnet([name, *context])[1][0]


def test_chains_collapse_and_the_root_is_implicit():
    assert paths(['dog', 'wolf', 'cat', 'car', 'truck']) == [
        'carnivore/canine/dog',
        'carnivore/canine/wolf',
        'carnivore/cat',
        'motor vehicle/car',
        'motor vehicle/truck',
    ]
    assert paths(['dog', 'wolf']) == ['dog', 'wolf']
    assert paths(['dog']) == ['dog']


def test_a_class_stays_above_its_descendants():
    assert paths(['poodle', 'dog', 'animal']) == ['animal/dog/poodle', 'animal/dog', 'animal']
    assert paths(['poodle', 'domestic animal'])[0] == 'domestic animal/poodle'  # by the shorter of two ways up


def test_classes_with_one_synset_stay_apart():
    assert paths(['car', 'automobile', 'dog']) == ['car (car.n.01)/car', 'car (car.n.01)/automobile', 'dog']


def test_context_decides():
    assert 'bird' in sense('crane', 'heron', 'stork', 'egret').definition
    assert 'lifts' in sense('crane', 'hoist', 'winch', 'derrick', 'elevator').definition
    assert sense('mouse', 'rat', 'hamster').synset == 'mouse.n.01'
    assert sense('mouse', 'keyboard', 'modem', 'trackball', 'joystick', 'scanner').synset == 'mouse.n.04'


def test_doubt_and_alternatives():
    assert sense('crane').doubtful
    assert sense('crane').synset not in dict(sense('crane').alternatives)
    assert not sense('giraffe').doubtful


@pytest.mark.parametrize(
    ('name', 'synset'),
    [
        ('Tennis_Courts', 'tennis_court.n.01'),
        ('tenniscourt', 'tennis_court.n.01'),
        ('001.Black_footed_Albatross', 'black-footed_albatross.n.01'),
        ('birch tree', 'birch.n.02'),
        ('mouse (computer)', 'mouse.n.04'),
        ('puma, cougar', 'cougar.n.01'),
        ('n02085620-Chihuahua', 'chihuahua.n.03'),
        ('seal.n.09', 'seal.n.09'),
        ('animal/geese', 'goose.n.01'),
    ],
)
def test_spellings(name, synset):
    assert sense(name).synset == synset


def test_names_that_wordnet_lacks():
    classes = ['zorblat dog', 'poodle', 'cat', 'qzx', '007', '猫']
    assert paths(classes) == ['carnivore/dog/zorblat dog', 'carnivore/dog/poodle', 'carnivore/cat', *classes[3:]]
    senses = from_wordnet(classes)[1]
    assert (senses[0].synset, senses[0].doubtful) == ('dog.n.01', True)
    assert [(sense.synset, sense.doubtful) for sense in senses[3:]] == [(None, True)] * 3


def test_overrides():
    senses = from_wordnet(['Sea_Dog', 'qzx'], {'sea dog': 'seal.n.09', 'qzx': 'n01440764'})[1]
    assert [(sense.synset, sense.doubtful) for sense in senses] == [('seal.n.09', False), ('tench.n.01', False)]


@pytest.mark.parametrize(
    ('classes', 'overrides', 'message'),
    [
        ([], {}, 'empty'),
        (['dog', 'dog'], {}, 'repeat'),
        (['n00000001'], {}, 'not a noun synset'),
        (['seal'], {'seel': 'seal.n.09'}, "nearest: 'seal'"),
        (['seal'], {'seal': 'seal.n.99'}, 'seal.n.09: any of numerous marine mammals'),
        (['seal'], {'seal': 'seal.n.00'}, 'not a noun synset'),
        (['seal'], {'seal': 'seal.v.01'}, 'not a noun synset'),
        (['seal'], {'seal': ''}, 'not a noun synset'),
    ],
)
def test_faults(classes, overrides, message):
    with pytest.raises(HclError, match=message):
        from_wordnet(classes, overrides)


def test_imagenet(tmp_path):
    tree = imagenet_hierarchy()
    assert tree.is_tree
    assert tree.names[:1000] == imagenet_ids()
    assert tree.leaves.tolist() == list(range(1000))
    assert (tree.names[0], tree.labels[0], tree.labels[999]) == ('n01440764', 'tench', 'toilet tissue')
    assert tree.labels[134] == tree.labels[517] == 'crane'
    assert 'bird' in tree.path(134) and 'bird' not in tree.path(517)
    tree.to_file(tmp_path / 'tree.csv')
    assert not Hierarchy.from_file(tmp_path / 'tree.csv').differences(tree)


def test_cifar_100_in_any_order(real_data):
    truth = cifar_truth(real_data('cifar100_subset') / 'classes.csv')
    tree, senses = from_wordnet(list(truth))
    assert sum(sense.synset in truth[sense.name] for sense in senses) >= 90
    assert not from_wordnet(list(truth)[::-1])[0].differences(tree)
