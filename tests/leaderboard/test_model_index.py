import pytest
import yaml

from hcl_mm.leaderboard.model_index import update_model_index
from hcl_mm.leaderboard.spec import read_spec


@pytest.mark.parametrize(
    ('metric', 'task'),
    [
        ('accuracy/top5', 'Image Classification'),
        ('single-label/f1-score', 'Image Classification'),
        ('ranking/micro_ap', 'Multi-Label Classification'),
    ],
)
def test_a_row_is_filed_under_the_task_that_its_metrics_show(own_folder, metric, task):
    (own_folder / 'config.py').write_text('model = dict()')
    (own_folder / 'spec.yaml').write_text(
        'metrics: [hier/dist]\ndatasets: {set: {config: config.py}}\nmethods: {m: {}}'
    )
    metrics = {metric: {'mean': 50}, 'hier/dist': {'mean': 0.12345}}
    summary = {'rows': [{'dataset': 'set', 'method': 'm', 'kind': 'trained', 'errors': [], 'metrics': metrics}]}
    metafile = update_model_index(read_spec(own_folder / 'spec.yaml'), summary, own_folder / 'model-index.yml')
    (model,) = yaml.safe_load(metafile.read_text())['Models']
    assert model['Results'] == [{'Task': task, 'Dataset': 'set', 'Metrics': {'hier/dist': 0.123}}]
