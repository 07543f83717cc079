"""Every command and snippet of the README and the guides runs as it is typed, on small data and with tiny networks.

docs/attach.md is run by tests/apis/test_config_kinds.py, and its detector lines by tests/adapters/test_mmdet.py.
"""

import json
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from hcl_mm import Classifier
from hcl_mm.classifier import embedding, fitting, planning
from hcl_mm.encoders.backbones import Backbone
from tests.clips import write_clip
from tests.photos import PATHS, blocks, read_table, tiny_clip, write_table
from tests.runs import ROOT, image_folders, script
from tests.traps import trap_card

pytestmark = pytest.mark.plugin
SMALL_INIT = ['--size', '32', '--weights', 'small.safetensors', '--backbone', 'test_vit']
TESTED = [
    'camera-traps',
    'deploying',
    'first-model',
    'leaderboard',
    'many-gpus',
    'monthly-cycle',
    'no-labels',
    'papers',
    'refitting',
    'tags',
    'trust',
    'video',
]


@pytest.fixture(autouse=True)
def small_world(own_folder, monkeypatch):
    """The files that the guides name. An untrained network takes the default backbone's place."""
    for split, count in (('train', 24), ('val', 25), ('test', 3)):
        image_folders(own_folder / 'photos' / split, PATHS, count)
    for number, file in enumerate(sorted(image_folders(own_folder / 'unsorted', PATHS, 10).glob('**/*.png'))):
        site = own_folder / 'new_photos' / f'site{number % 2}'
        site.mkdir(parents=True, exist_ok=True)
        file.rename(site / file.name)
    Path('taxonomy.txt').write_text('\n'.join(PATHS))
    torch.manual_seed(0)
    save_file(timm.create_model('test_vit', img_size=32).state_dict(), 'small.safetensors')
    small = replace(Backbone.named('test_vit'), size=32, weights=str(own_folder / 'small.safetensors'))
    named = Backbone.named
    monkeypatch.setattr(Backbone, 'named', lambda name: small if name == 'test_vit' else named(name))
    for module in (embedding, planning):
        monkeypatch.setattr(module, 'DEFAULT_BACKBONE', 'test_vit')
    monkeypatch.setattr(planning, 'EPOCHS', 1)


def photos(split):
    return sorted(map(str, Path('photos', split).glob('**/*.png')))


def class_of(file):
    return PATHS[int(Path(file).name[0])]


class Reader:
    """Types a page's commands and runs its snippets, in order.

    Args:
        cli: The fixture.
        extra: More arguments for a command, by a text that it contains.
        on_snippet: For a Python snippet that is no program, by a text that it contains: a function that uses it.
    """

    def __init__(self, cli, extra=None, on_snippet=None):
        self.cli = cli
        self.extra = extra or {}
        self.on_snippet = on_snippet or {}
        self.names = {}

    def follow(self, page):
        text = (ROOT / page).read_text()
        for language, block in re.findall(r'```(\w*)\n(.*?)```', text, re.DOTALL):
            if language != 'sh':  # another project's command
                {'bash': self.type, 'python': self.run, 'yaml': Path('spec.yaml').write_text}[language](block)
        return self

    def run(self, snippet):
        uses = [use for text, use in self.on_snippet.items() if text in snippet]
        uses[0](snippet) if uses else exec(snippet, self.names)

    def type(self, block):
        for line in block.splitlines():
            words = shlex.split(line.replace('timm/ViT-B-16-SigLIP2', 'clip'))
            words = [str(ROOT / word) if word.startswith(('tools/', 'configs/')) else word for word in words]
            words += [word for text, extra in self.extra.items() if text in line for word in extra]
            if words[0] == 'hcl-mm':
                self.hcl_mm(words[1:])
            elif words[0] == 'python':  # these scripts only call hcl-mm
                self.hcl_mm([Path(words[1]).stem, *words[2:]])
            elif words[0] == 'make':
                self.make(words[1])
            elif words[0] != 'source':
                script(*words)

    def hcl_mm(self, words):
        self.output = self.cli(*words)
        if words[0] in ('suggest', 'audit') and words[-1].endswith('.html'):
            self.label(Path(words[-1]))

    def make(self, target):
        """The recipe's own command, without the installation. The suite is running already."""
        recipe = re.search(rf'^{target}: .*\n\t\$\(VENV\)/bin/(.*)', (ROOT / 'Makefile').read_text(), re.MULTILINE)[1]
        if target != 'test':
            self.type(recipe)

    @staticmethod
    def label(page):
        """What a person would download from a page. tests/labelling does this in a browser."""
        content = json.loads(re.search(r'id="content"[^>]*>(.*?)</script>', page.read_text(), re.DOTALL)[1])
        files = [task['file'] for task in content['tasks']] or photos('train')[:1]
        write_table(content['download'], ['input', 'label'], [[file, class_of(file)] for file in files])


def train_with(base, cli):
    def use(lines):
        Path('pasted.py').write_text(f'_base_ = {base!r}\n{lines}')
        use.metrics = cli('train', 'pasted.py', '--json')

    return use


def test_every_guide_has_a_test_and_all_are_short():
    guides = sorted((ROOT / 'docs/guides').glob('*.md'))
    assert [guide.stem for guide in guides] == TESTED
    assert sum(len(page.read_text().split()) for page in [ROOT / 'README.md', ROOT / 'docs/attach.md', *guides]) < 9000


def test_the_readme(cli):
    cli('init', '--train', 'photos/train', '--weights', 'none', '--size', 32, '--epochs', 1, '-o', 'mine.py')
    with_hcl = train_with('mine.py', cli)
    reader = Reader(cli, on_snippet={'custom_hooks': with_hcl}).follow('README.md')
    assert len(read_table('answers.csv')) == len(reader.names['answers']) == 40 and 'hier/dist' in with_hcl.metrics
    assert len(read_table('digits.csv')) == 1197


def test_a_first_model(cli):
    rows = [
        [file, ['dog', '', class_of(file)][min(number, 2)]] for number, file in enumerate(photos('train')[::-1][24:])
    ]
    write_table('labels.csv', ['input', 'label'], rows)
    reader = Reader(cli).follow('docs/guides/first-model.md')
    assert reader.names['probabilities'].shape == (5, 3) and len(reader.names['features']) == 5
    assert Classifier.load('model.pth').evaluate('photos/test')['class/top1'] == 100


def test_starting_with_no_labels(cli, own_folder, monkeypatch):
    pytest.importorskip('open_clip')
    tiny_clip(own_folder / 'clip')
    monkeypatch.setattr(fitting, 'TEXT_BACKBONE', 'clip')
    reader = Reader(cli, {'--count 100': ['--count', '20', '-o', 'queue.html']}).follow('docs/guides/no-labels.md')
    assert len(reader.names['queue']) == len(json.loads(Path('tasks.json').read_text())) == 20
    assert all(len(Classifier.load(name).classes_) == 4 for name in ('first.pth', 'names.pth', 'both.pth'))


def test_the_monthly_cycle(cli):
    cli('fit', 'photos/train', '--preset', 'fast', '-o', 'model.pth')
    reader = Reader(cli).follow('docs/guides/monthly-cycle.md')
    assert 'the new one on 100.0%' in reader.output and 'site1' in Path('counts.html').read_text()


def test_camera_traps(cli):
    """One photo of the card is damaged, which predict's status says."""

    def label(page):
        content = json.loads(re.search(r'id="content"[^>]*>(.*?)</script>', page.read_text(), re.DOTALL)[1])
        rows = [[task['file'], species[task['file']], *task['cells']] for task in content['tasks']]
        write_table(content['download'], ['input', 'label', *content['columns']], rows)

    species, visits = trap_card()
    reader = Reader(lambda *words: cli(*words, status=2 * (words[0] == 'predict')), {' fit ': ['--preset', 'fast']})
    reader.label = label
    reader.follow('docs/guides/camera-traps.md')
    counts = [row for row in read_table('counts.csv') if row['label'] in species.values() and int(row['answered'])]
    assert {(row['folder'], row['month'], row['label']): int(row['answered']) for row in counts} == visits
    events = [row for row in read_table('observations.csv') if row['observationLevel'] == 'event']
    assert len(events) == len(read_table('visits.csv')) == visits.total() + 9
    assert {row['count'] for row in events if row['scientificName'] == 'Vulpes vulpes'} == {'2'}
    images = json.loads(Path('timelapse.json').read_text())['images']
    assert sum('classifications' in box for image in images for box in image['detections'] or ()) == len(species) + 12
    write_table('whole.csv', ['input', 'label'], list(species.items()))
    flags = ['--boxes', 'boxes.json', '--examples', 'whole.csv', '-o', 'page.html']
    cli('predict', 'model.pth', 'cards/north', *flags)
    assert re.search(r'"examples": ?\[\[', Path('page.html').read_text())


def test_refitting(cli):
    cli('fit', 'photos/train', '--preset', 'fast', '-o', 'model.pth')
    files = sorted(map(str, Path('new_photos').glob('*/*.png')))
    write_table('month-labels.csv', ['input', 'label'], [[file, class_of(file)] for file in files])
    write_table('renames.csv', ['old', 'new'], [['poodle', 'pet dog'], ['bulldog', 'pet dog']])
    assert 'animal/dog/pet dog' in Reader(cli).follow('docs/guides/refitting.md').output
    assert 'pet dog' in Path('before.html').read_text() and len(Classifier.load('merged.pth').classes_) == 3


def test_answers_that_you_can_trust(cli):
    rows = [[file, class_of(file), number % 8] for number, file in enumerate(photos('train'))]
    write_table('sites.csv', ['input', 'label', 'site'], rows)
    Reader(cli, {'photos/train --accuracy': ['--no-scenes'], 'calibrate': ['--no-scenes']}).follow(
        'docs/guides/trust.md'
    )
    promises = [Classifier.load(name).calibration_['accuracy'] for name in ('model.pth', 'relaxed.pth', 'dogs.pth')]
    assert promises == [0.95, 0.9, 0.9]


def test_deploying(cli):
    def without_hcl_mm(snippet):
        program = f'import sys; sys.modules.update(hcl_mm=None, torch=None)\n{snippet}'
        printed.extend(line.split() for line in script(sys.executable, '-c', program).stdout.splitlines())

    printed = []
    cli('fit', 'photos/train', '--preset', 'fast', '-o', 'model.pth')
    Reader(cli, on_snippet={'onnxruntime': without_hcl_mm}).follow('docs/guides/deploying.md')
    rows = read_table('answers.csv')
    assert printed == [[row['input'], row['label'] or 'None', row['unfamiliar']] for row in rows] and len(rows) == 40


def test_many_gpus(cli):
    """On CPU processes."""
    workers = [f'{split}_dataloader.num_workers=0' for split in ('train', 'val', 'test')]
    extra = {'init': [*SMALL_INIT, '--epochs', '5', '--no-scenes'], 'dist_train': workers, 'calibrate': ['--no-scenes']}
    Reader(cli, extra).follow('docs/guides/many-gpus.md')
    assert Classifier.load('mine.pth').evaluate('photos/test')['class/top1'] == 100


def test_tags_and_class_difficulty(cli):
    for name, split in (('tags.csv', 'train'), ('tags-val.csv', 'val')):
        rows = [[file, class_of(file) + '|vehicle/car' * ('cat' in file)] for file in photos(split)]
        write_table(name, ['input', 'label'], rows)
    weighted = train_with('tags.py', cli)
    extra = {'init': [*SMALL_INIT, '--epochs', '5'], '--difficulty': ['--no-scenes']}
    Reader(cli, extra, {'DifficultyWeightedLoss': weighted}).follow('docs/guides/tags.md')
    assert weighted.metrics['ranking/map'] > 90 and Path('difficulty/index.html').exists()


def test_video(cli, own_folder):
    random = np.random.default_rng(0)
    rows = []
    for number in range(30):
        picture = blocks(random).astype(np.uint8)
        frames = [np.roll(picture, 3 * step * (number % 2), 1) for step in range(6)]
        write_clip(own_folder / f'clips/{number}.mp4', frames, rate=10)
        rows.append((f'clips/{number}.mp4', ['calm', 'fight'][number % 2], f'camera {number // 2}'))
    write_table('clips.csv', ['input', 'label', 'source'], rows)
    write_clip(own_folder / 'match.mp4', [picture] * 40 + frames * 7, rate=10)
    workers = ['--cfg-options', *(f'{split}_dataloader.num_workers=0' for split in ('train', 'val', 'test'))]
    extra = {'init': ['--size', '32', '--weights', 'none'], 'train frames': workers, '--tta': workers}
    Reader(cli, extra).follow('docs/guides/video.md')
    assert re.findall('calm|fight', Path('match.vtt').read_text())[:2] == ['calm', 'fight']


def test_comparing_methods(cli):
    extra = {'init': [*SMALL_INIT, '--epochs', '2'], '--work-dir': ['--jobs', '1']}
    Reader(cli, extra).follow('docs/guides/leaderboard.md')
    assert Classifier.load('compared/best.pth').classes_ and 'HCL' in Path('board/index.html').read_text()


def test_reproducing_the_papers(cli, write, own_folder, monkeypatch):
    """Synthetic files in the layouts of the real ones take the place of the downloads."""
    random = np.random.default_rng(0)
    leaves = [f'n{top}/n{leaf}' for top in range(2) for leaf in range(22)]
    header = ''.join(f'@attribute f{number} numeric\n' for number in range(80))
    header += f'@attribute class hierarchical n0,n1,{",".join(leaves)}\n@data\n'

    def prepare(*_):
        for split in ('Train', 'Test'):
            rows = [','.join([*map(str, random.normal(size=80)), leaf]) for leaf in leaves * 2]
            write(f'data/hmc/ImCLEF07D_{split}.arff', '@relation small\n' + header + '\n'.join(rows))
        return ['data/hmc']

    monkeypatch.setattr('hcl_mm.formats.catalog.prepare', prepare)
    monkeypatch.setattr('hcl_mm.lexicon.norms.download_norms', lambda: 'norms')
    rows = [[Path(file).stem, *random.integers(2, size=17)] for file in photos('train')[::3]]
    table = [['IMAGE\\LABEL', *(f'tag{number}' for number in range(17))], *rows]
    write('data/ucmerced_multilabel/LandUse_Multilabeled.txt', '\n'.join('\t'.join(map(str, row)) for row in table))
    os.symlink(own_folder / 'photos/train', 'data/ucmerced_multilabel/Images')
    smaller = ['train_cfg.max_iters=2', 'train_cfg.val_interval=2', 'model.classifier.backbone.init_cfg=None']
    smaller += ['model.classifier.backbone.stem_channels=8', 'model.classifier.backbone.base_channels=8']
    smaller += ['model.classifier.head.in_channels=64', 'custom_hooks.1.factors=[frequency,visual,cooccurrence]']
    smaller += ['custom_hooks.1.extractor.model=test_resnet', 'custom_hooks.1.extractor.weights=random']
    extra = {
        'ucmerced': ['--cfg-options', *smaller],
        'hcl_mlp': ['--cfg-options', 'default_hooks.checkpoint.interval=25'],
    }
    reader = Reader(cli, extra).follow('docs/guides/papers.md')
    assert 'ranking/map' in reader.output and Path('work_dirs/hcl_mlp_imclef07d/test_metrics.json').exists()


def test_the_notebook():
    names = {}
    for cell in json.loads((ROOT / 'examples/labelling_loop.ipynb').read_text())['cells']:
        if cell['cell_type'] == 'code':
            exec(''.join(cell['source']), names)
    assert names['second'].result_.samples == 160 and names['scores']['samples'] >= 60
    assert names['counts']['count'][~names['counts']['path'].str.contains('>')].sum() == pytest.approx(400, abs=0.1)
