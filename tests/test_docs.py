"""The manual says what the product does."""

import doctest
import importlib
import re
import shlex

import pytest

from hcl_mm import registry
from hcl_mm.cli import build_parser
from hcl_mm.leaderboard.spec import read_spec
from tests import wordnet_support
from tests.plain import TREE_CSV
from tests.runs import ROOT, feature_config, image_folders

wordnet = wordnet_support.wordnet
PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md')), *sorted((ROOT / 'configs').glob('*/README.md'))]


def blocks(page, language):
    return re.findall(rf'```{language}\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    return [shlex.split(line, comments=True) for block in blocks(page, 'bash') for line in block.splitlines()]


@pytest.mark.parametrize('page', PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_and_files_exist(page):
    for command in commands(page):
        if command[0] == 'hcl-mm':
            build_parser().parse_args(command[1:])
        elif command[1] in ('tools/train.py', 'tools/test.py'):
            build_parser().parse_args([command[1][6:-3], *command[2:]])
        assert all((ROOT / word).exists() for word in command if word.startswith(('configs/', 'tools/')))
    for target, anchor in re.findall(r'\]\((?!http)([^)#]+)#?([^)]*)\)', page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r'^#+ (.*)', (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings]


def test_the_reference_has_every_command_and_public_name():
    text = (ROOT / 'docs/reference.md').read_text()
    names = [f'hcl-mm {name}' for name in build_parser()._subparsers._group_actions[0].choices]
    for module in ('functional', 'nn', 'formats', 'difficulty', 'datasets', 'models', 'evaluation', 'engine', 'apis'):
        names += importlib.import_module(f'hcl_mm.{module}').__all__
    names += [name for own in registry.__all__ for name in getattr(registry, own).module_dict]
    assert [name for name in names if f'`{name}`' not in text] == []


def test_the_examples_work(own_folder, write, cli, monkeypatch):
    exec(blocks('docs/hcl.md', 'python')[-1], {})
    exec(blocks('docs/labels.md', 'python')[0], {})
    assert read_spec(write('spec.yaml', blocks('docs/leaderboard.md', 'yaml')[0])).points('Mine', 'HCL')[3]
    write('extras.py', blocks('docs/architecture.md', 'python')[0])
    monkeypatch.syspath_prepend(own_folder)
    hooks = [dict(type='hcl_mm.DifficultyHook', factors=['brevity'])]
    config = feature_config(
        own_folder, custom_imports=dict(imports=['extras']), custom_hooks=hooks, val_evaluator=dict(type='MeanTopScore')
    )
    assert (
        0.5 < cli('train', config, '--json', '--cfg-options', 'model.head.loss.type=CoherentBCE')['mine/top_score'] < 1
    )


@pytest.mark.plugin
def test_the_readmes_lines_add_hcl(own_folder, write, cli):
    image_folders(own_folder / 'photos', ['bulldog', 'poodle', 'car'], 4)
    cli('init', '--train', 'photos', '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'mine.py')
    write('taxonomy.csv', TREE_CSV)
    write('new.py', "_base_ = 'mine.py'\n" + blocks('README.md', 'python')[0])
    assert 'hier/dist' in cli('train', 'new.py', '--json')


@pytest.mark.parametrize(
    'module',
    [
        'hierarchy.hierarchy',
        'functional.propagate',
        'functional.curriculum',
        'decision.metrics',
        'nn.hcl',
        'nn.elementwise',
    ],
)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(f'hcl_mm.{module}'))
    assert result.attempted and not result.failed
