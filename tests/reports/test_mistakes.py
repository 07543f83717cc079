import os
import shutil

import pytest
import torch
from PIL import Image

from hcl_mm import Hierarchy
from hcl_mm.decision.mistakes import Mistakes
from hcl_mm.decision.rule import Calibrator
from hcl_mm.functional import descendant_max, node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.reports.mistakes import write_mistakes
from tests.plain import TREE

SPACE = LabelSpace.fit(TREE, ['bulldog', 'poodle', 'cat', 'car'], 'softmax')
HOSTILE = '</script><img src=x onerror="document.title=1">'


def test_counts_confusions_and_doubts_of_one_label_a_sample():
    labels, said, sure = [0, 0, 0, 1, 2, 3], [0, 1, 1, 1, 3, 3], torch.tensor([0.9, 0.5, 0.7, 0.9, 0.6, 0.9])[:, None]
    outputs = torch.eye(4)[said] * sure + torch.eye(4)[labels] * (1 - sure) * 0.8
    mistakes = Mistakes(outputs, node_targets(torch.eye(4)[labels], SPACE) > 0, SPACE, None)
    dog, animal = SPACE.nodes_of(['dog', 'animal'], '')
    counts = {name: values[[0, dog, animal, 3]].tolist() for name, values in mistakes.counts().items()}
    assert counts == dict(true=[3, 4, 5, 1], predicted=[1, 4, 4, 2], both=[1, 4, 4, 1], right=[1, 2, 2, 1])
    assert [(*own[:3], own.samples.tolist()) for own in mistakes.confusions(9)] == [(2, 3, 3, [4]), (0, 1, 1, [1, 2])]
    assert [(own.sample, own.given, own.suggested) for own in mistakes.doubts(9)] == [(2, 0, 1), (4, 2, 3), (1, 0, 1)]


def test_of_several_labels_a_sample():
    space = LabelSpace(TREE, TREE.names, 'sigmoid')
    truth = descendant_max(torch.tensor([[0, 0, 1, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0, 0]]) > 0, TREE)
    outputs = torch.tensor([[0.9, 0.9, 0.2, 0.7, 0.1, 0.9, 0.9], [0.9, 0.1, 0.1, 0.1, 0.9, 0.95, 0.95]])
    mistakes = Mistakes(outputs, truth, space, torch.full((7,), 0.5))
    assert [own[:3] for own in mistakes.confusions(9)] == [(2, 3, 1)]
    assert [(own.sample, own.given, own.suggested) for own in mistakes.doubts(9)] == [(1, -1, 6), (0, 2, -1)]
    assert mistakes.counts()['both'].tolist() == [2, 1, 0, 0, 1, 1, 1]


@pytest.fixture
def page():
    """A browser's tab. With HCL_MM_REQUIRE_DATA set, as in CI, a missing browser fails the test."""
    if not (browser := shutil.which('chromium') or shutil.which('google-chrome')):
        (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)('needs chromium on the PATH')
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=browser).new_context(offline=True).new_page()


def test_in_a_browser_ten_thousand_classes_fold_and_names_stay_text(tmp_path, page):
    paths = [(f'family {n // 250}', f'species {n}') for n in range(9999)] + [('family 39', HOSTILE)]
    tree = Hierarchy.from_paths(paths)
    space = LabelSpace.fit(tree, ['/'.join(path) for path in paths], 'softmax')
    labels, said = torch.tensor([[9999, 9999, 9998, 0, 1], [0, 9999, 9998, 0, 1]])
    outputs, truth = (torch.nn.functional.one_hot(own, 10_000).float() for own in (said, labels))
    summary = write_mistakes(
        *(tmp_path / 'r.html', (12 * outputs).softmax(1), node_targets(truth, space) > 0),
        *(Calibrator(space, 1.1, 0.5), True, [HOSTILE] * 5, lambda _: Image.new('L', (9, 30)), [HOSTILE]),
    )
    assert summary['figures']['leaf_accuracy'] == 80 and (tmp_path / 'r.html').stat().st_size < 1e6
    faults, requests = [], []
    page.on('pageerror', lambda error: faults.append(error))
    page.on('request', lambda request: requests.append(request.url))
    page.goto((tmp_path / 'r.html').as_uri())
    rows = page.locator('#tree tbody tr')
    assert rows.count() == 40
    assert rows.first.locator('td').all_text_contents() == ['family 39', '3', '1', '66.7', '66.7', '2', '100.0']
    rows.first.get_by_role('button').click()
    assert rows.count() == 141 and rows.nth(1).locator('td').first.text_content() == HOSTILE
    page.get_by_text('150 more').press('Enter')
    assert rows.count() == 241
    rows.first.get_by_role('button').click()
    assert rows.count() == 40
    page.select_option('#order', 'name')
    assert rows.first.text_content().startswith('family 0')
    page.fill('#find', 'SPECIES 9998')
    assert rows.count() == 1 and 'family 39' in rows.first.text_content()
    assert HOSTILE in page.text_content('#confusions') and HOSTILE in page.text_content('#doubts')
    assert page.evaluate('[...document.images].map(image => image.naturalWidth > 0)') == [True] * 3
    assert page.title() == 'Where the model goes wrong' and not faults and len(requests) == 1
