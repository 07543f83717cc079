from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import precision_recall_fscore_support

from hcl_mm import Hierarchy
from hcl_mm.checkpoint import StoredModel
from hcl_mm.classifier.auditing import Suspect
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pooling import Pooled
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.functional import descendant_max, node_targets
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.labelling.suspects import suspect_tags
from hcl_mm.reports.mistakes import MistakesReport
from hcl_mm.reports.tally import Mistakes
from hcl_mm.samples import SampleTable
from hcl_mm.samples.item import as_items
from tests.plain import TREE

SPACE = LabelSpace.fit(TREE, ['bulldog', 'poodle', 'cat', 'car'], 'softmax')
HOSTILE = '</script><img src=x onerror="document.title=1">'


def test_counts_confusions_and_scores_of_one_label_a_sample():
    labels, predicted, sure = (
        [0, 0, 0, 1, 2, 3],
        [0, 1, 1, 1, 3, 3],
        torch.tensor([0.9, 0.5, 0.7, 0.9, 0.6, 0.9])[:, None],
    )
    outputs = torch.eye(4)[predicted] * sure + torch.eye(4)[labels] * (1 - sure) * 0.8
    mistakes = Mistakes(outputs, node_targets(torch.eye(4)[labels], SPACE) > 0, None, DecisionRule(SPACE), True)
    dog, animal = SPACE.nodes_of(['dog', 'animal'], '')
    counts = {name: values[[0, dog, animal, 3]].tolist() for name, values in mistakes.counts().items()}
    assert counts == dict(true=[3, 4, 5, 1], predicted=[1, 4, 4, 2], both=[1, 4, 4, 1], right=[1, 2, 2, 1])
    assert [(*confusion[:3], confusion.samples.tolist()) for confusion in mistakes.confusions(9)] == [
        (2, 3, 3, [4]),
        (0, 1, 1, [1, 2]),
    ]
    table = mistakes.table().set_index('label').loc[list(SPACE.classes)]
    *scores, samples = precision_recall_fscore_support(labels, predicted, zero_division=np.nan)
    assert pytest.approx(100 * np.array(scores), nan_ok=True) == table[['precision', 'recall', 'f1']].to_numpy().T
    assert table['samples'].tolist() == samples.tolist()


def test_of_several_labels_a_sample():
    space = LabelSpace(TREE, TREE.names, 'sigmoid')
    truth = descendant_max(torch.tensor([[0, 0, 1, 0, 0, 0, 1], [0, 0, 0, 0, 1, 0, 0]]) > 0, TREE)
    outputs = torch.tensor([[0.9, 0.9, 0.2, 0.7, 0.1, 0.9, 0.9], [0.9, 0.1, 0.1, 0.1, 0.9, 0.95, 0.95]])
    mistakes = Mistakes(outputs, truth, None, DecisionRule(space), False)
    assert [confusion[:3] for confusion in mistakes.confusions(9)] == [(2, 3, 1)]
    scores, labelled, suggested = suspect_tags(outputs, truth, None, torch.ones(7), space)
    assert (labelled.tolist(), suggested.tolist()) == ([2, -1], [-1, 6]) and scores.tolist() == pytest.approx(
        [0.6, 0.9]
    )
    assert mistakes.counts()['both'].tolist() == [2, 1, 0, 0, 1, 1, 1]


def test_in_a_browser_ten_thousand_classes_fold_and_names_stay_text(tmp_path, page):
    paths = [(f'family {n // 250}', f'species {n}') for n in range(9999)] + [('family 39', HOSTILE)]
    tree = Hierarchy.from_paths(paths)
    space = LabelSpace.fit(tree, ['/'.join(path) for path in paths], 'softmax')
    labels = [9999, 9999, 9998, 0, 1]
    probs = (12 * torch.nn.functional.one_hot(torch.tensor([0, 9999, 9998, 0, 1]), 10_000)).float().softmax(1)
    Image.new('L', (9, 30)).save(tmp_path / 'a.png')
    files = [str(tmp_path / 'a.png')] * 5
    samples = SampleTable(
        'x', [HOSTILE] * 5, space.classes, index_rows([[n] for n in labels], 10_000), items=as_items(files)
    )
    stored = StoredModel('m', space.classes, 'softmax', space.hierarchy, rule=dict(temperature=1.1, threshold=0.5))
    suspects = [Suspect(0, 9999, 0, 0.9, '')]
    model = Model(stored, lambda: SimpleNamespace(to=lambda device: SimpleNamespace(value_range=None)), None)
    report = MistakesReport(model, Pooled(samples, probs, None, np.arange(5)), True, suspects)
    report.write_page(tmp_path / 'r.html', [HOSTILE])
    summary = report.summary()
    assert summary['figures']['leaf_accuracy'] == 80 and (tmp_path / 'r.html').stat().st_size < 1e6
    faults, requests = [], []
    page.on('pageerror', lambda error: faults.append(error))
    page.on('request', lambda request: requests.append(request.url))
    page.goto((tmp_path / 'r.html').as_uri())
    assert page.locator('.figures b').all_text_contents() == ['80.0%', '100.0%', '0.0%']
    assert HOSTILE in page.locator('#worst tbody tr').text_content()
    rows = page.locator('#tree tbody tr')
    assert rows.count() == 40
    assert rows.first.locator('td').all_text_contents() == ['family 39', '3', '1', '66.7', '66.7', '2', '100.0', '']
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
    page.fill('#find', 'onerror')
    rows.first.get_by_role('link').click()
    page.wait_for_url('**/r-review.html')
    assert page.title() == 'Check these labels' and not faults
