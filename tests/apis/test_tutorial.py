import csv
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from hcl_mm.apis import Inferencer
from hcl_mm.difficulty import FeatureCache
from tests.runs import image_folders, script
from tests.test_docs import blocks, commands

PRODUCTS = ['Fruit/Lime', 'Fruit/Apple/Pink-Lady', 'Fruit/Apple/Royal-Gala', 'Packages/Milk', 'Packages/Juice']
SMALLER = {
    'facebook/dinov2-small': ['test_resnet', '--weights', 'small.safetensors', '--epochs', '20'],
    '112': ['32'],
    '3': ['2'],
}


def test_the_tutorial_runs_as_typed_but_for_a_smaller_network(own_folder, cli):
    for split, count in (('train', 8), ('val', 10), ('test', 3)):
        image_folders(own_folder / 'grocery' / split, PRODUCTS, count, 40)
    torch.manual_seed(0)
    save_file(timm.create_model('test_resnet').state_dict(), 'small.safetensors')
    for command in commands('docs/tutorial.md'):
        jobs = ['--jobs', '1'] * (command[1] == 'compare')
        cli(*(word for typed in command[1:] for word in SMALLER.get(typed, [typed])), *jobs)
    assert 'Packages' in (own_folder / 'report.html').read_text() and len(list(own_folder.glob('drawn/*'))) == 3
    with open('labels.csv') as file:
        limes = [row for row in csv.DictReader(file) if '/Lime/' in row['input']]
    files, inferencer = [row['input'] for row in limes], Inferencer('shop.pth')
    features = next(FeatureCache('test_resnet', 32, 'small.safetensors').read(files))
    torch.testing.assert_close(*(next(inferencer.scores(own))[1] for own in (files, features)))  # MMPretrain's head
    alone = 'import sys; sys.modules.update(hcl_mm=None, torch=None)\n' + blocks('docs/tutorial.md', 'python')[0]
    printed = [line.split() for line in script(sys.executable, '-c', alone).stdout.splitlines()]
    assert [line[:2] for line in printed] == [[row['input'], 'Fruit/Lime'] for row in limes] and len(limes) == 3
    assert [float(line[2]) for line in printed] == pytest.approx([float(row['score']) for row in limes], abs=0.01)
