"""The methods that ``hcl-mm compare`` tries on data with several labels a sample."""

from scipy import sparse

from hcl_mm.datasets.features import CachedFeatureDataset
from hcl_mm.engine.config import is_type
from hcl_mm.errors import HclError
from hcl_mm.leaderboard.candidates import BASELINE, CURRICULUM, HCL, Setup, difficulty_hook
from hcl_mm.leaderboard.spec import Method

_EXAMPLES = 5000
_MOST_CELLS = 1 << 27  # of the features and labels, which the exemplar head's fit holds dense, in a few copies


def tag_candidates(setup: Setup) -> dict[str, Method]:
    """The plain loss first, and then the others."""
    if is_type(setup.head, 'ExemplarHead'):
        raise HclError(f'{setup.cfg.filename}: its ExemplarHead takes no loss. Compare a config with a linear head.')
    loss = setup.head['loss']
    methods = {
        BASELINE: setup.method(),
        'difficulty weights': setup.method(
            dict(type='hcl_mm.DifficultyWeightedLoss', base_loss=loss), hooks=[difficulty_hook(setup)]
        ),
    }
    if setup.has_tree:
        loss_key = 'base_loss' if setup.binding.space.per_node else 'head_loss'
        methods['HCL'] = setup.method(HCL | {loss_key: loss}, hooks=[CURRICULUM])
    if _suits_exemplars(setup):
        methods['exemplars'] = _exemplars(setup)
    return methods


def _suits_exemplars(setup: Setup) -> bool:
    """Dense rows that fit in memory, and outputs that are the same as the exemplar head's."""
    rows = setup.data.features
    space = setup.binding.space
    if rows is None or sparse.issparse(rows) or not is_type(setup.cfg.model, 'FeatureClassifier'):
        return False
    return space.per_node and len(rows) * (rows.shape[1] + len(space.classes)) <= _MOST_CELLS


def _exemplars(setup: Setup) -> Method:
    """It is tuned by its penalty, over as many values as the others. A network's features are compared as they are."""
    count, width = setup.data.features.shape
    head = dict(type='hcl_mm.ExemplarHead', in_channels=width, num_classes=len(setup.binding.classes))
    head |= {key: setup.head[key] for key in ('coherent', 'thr') if key in setup.head}
    head |= {key: value for key, value in setup.named().items() if key == 'hierarchy'}
    options = {
        'model.backbone': dict(type='hcl_mm.MLP', in_channels=width, hidden_channels=[]),
        'model.head': head | {'examples': min(count, _EXAMPLES)},
        'custom_hooks': setup.hooks,
        'param_scheduler': None,
        'train_cfg.max_epochs' if 'max_epochs' in setup.cfg.train_cfg else 'train_cfg.max_iters': 1,
    }
    if isinstance(setup.binding.dataset, CachedFeatureDataset):
        options['model.standardize'] = False
    return Method(options, {'model.head.ridge': [0.5, 0.15, 1.5]})
