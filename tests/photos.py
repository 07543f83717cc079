"""Small networks with seeded weights, and small synthetic data for them."""

import csv
import json

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

from hcl_mm import Classifier

TINY = dict(backbone='test_vit', size=32, weights='random')
TINY_FLAGS = ['--backbone', 'test_vit', '--size', 32, '--weights', 'random']
PATHS = ['animal/dog/bulldog', 'animal/dog/poodle', 'animal/cat', 'vehicle/car']


def tiny(preset='fast', **options):
    return Classifier(preset=preset, **TINY | options)


def write_photo(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path, **options)
    return str(path)


def blocks(random, side=32):
    """A picture of 4 x 4 random colours, which is like no other."""
    return random.uniform(0, 255, (4, 4, 3)).repeat(side // 4, 0).repeat(side // 4, 1)


def bursts(folder, classes, scenes, shots, seed=0):
    """Each scene is a random picture, shot several times. So nothing tells the class of a new scene."""
    random = np.random.default_rng(seed)
    for name in classes:
        for scene in range(scenes):
            picture = blocks(random)
            for shot in range(shots):
                write_photo(folder / name / f'{scene}-{shot}.png', picture + random.normal(0, 3, picture.shape))
    return folder


def clusters(count, seed=0, classes=4, spread=1.0, width=8):
    """Feature rows around a point for each class, and their class numbers."""
    labels = np.arange(count) % classes
    rows = 2 * np.eye(classes, width)[labels] + spread * np.random.default_rng(seed).normal(size=(count, width))
    return rows.astype(np.float32), labels


def write_table(path, header, rows):
    with open(path, 'w', newline='', encoding='utf-8') as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_table(path):
    with open(path, newline='', encoding='utf-8') as file:
        return list(csv.DictReader(file))


def tiny_clip(folder):
    """A folder in open_clip's layout, with an untrained image and text model."""
    import open_clip

    vision = dict(image_size=32, patch_size=16, width=64, layers=4, head_width=32)
    config = dict(embed_dim=24, vision_cfg=vision, text_cfg=dict(context_length=20, width=16, heads=2, layers=1))
    folder.mkdir()
    (folder / 'open_clip_config.json').write_text(json.dumps({'model_cfg': config}))
    torch.manual_seed(0)
    model = open_clip.CLIP(**config).eval()
    save_file(model.state_dict(), folder / 'open_clip_model.safetensors')
    return model
