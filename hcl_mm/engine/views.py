"""Turning on test-time augmentation in a config."""

from mmengine.config import Config

from hcl_mm.engine.config import innermost, is_type
from hcl_mm.errors import HclError


def use_views(cfg: Config, ten_crop: bool) -> None:
    """Average each test image with its mirror image, or over ten crops. A config's own ``tta_model`` comes first.

    Args:
        cfg: The config, which is changed in place.
        ten_crop: Replace the centre crop by ten crops.
    """
    dataset = innermost(cfg.test_dataloader.dataset)
    if not ten_crop and 'tta_model' in cfg and 'tta_pipeline' in cfg:
        dataset.pipeline = cfg.tta_pipeline
        module = {'data_preprocessor': cfg.get('data_preprocessor'), **cfg.model}
        cfg.model = dict(cfg.tta_model, module=module)
        cfg.data_preprocessor = None
        return
    pipeline = list(dataset.get('pipeline') or [])
    if any(is_type(step, 'TenCrop') for step in pipeline):
        return
    if not pipeline:
        raise HclError(f'{cfg.filename}: test-time augmentation needs images, and this test data has no pipeline.')
    if ten_crop:
        steps = next((step['transforms'] for step in pipeline if is_type(step, 'EachFrame')), pipeline)
        crop = next((step for step in steps if is_type(step, 'CenterCrop')), None)
        if crop is None or not isinstance(crop['crop_size'], int):
            raise HclError(f'{cfg.filename}: --ten-crop replaces a square CenterCrop in the test pipeline. Add one.')
        steps.remove(crop)
        pipeline.insert(-1, dict(type='hcl_mm.TenCrop', crop_size=crop['crop_size']))
    else:
        pipeline.insert(-1, dict(type='hcl_mm.FlipViews'))
    dataset.pipeline = pipeline
    if not is_type(cfg.model, 'MultiViewClassifier'):
        cfg.model = dict(type='hcl_mm.MultiViewClassifier', classifier=cfg.model)
