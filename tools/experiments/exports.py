"""Export each kind of head and input, with random weights, and run the files with neither hcl_mm nor torch."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hcl_mm import HclError, Hierarchy
from hcl_mm.apis import export
from hcl_mm.classifier.exporting import Graph
from hcl_mm.classifier.storage import load_model
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.stored import stamp
from hcl_mm.models.loss import build_module

TREE = Hierarchy.from_paths(['animal/dog/bulldog', 'animal/dog/poodle', 'animal/cat', 'vehicle/car'])
DAG = Hierarchy(TREE.names, [*TREE.parents[:-1], (0, 5)])
LEAVES = [TREE.names[leaf] for leaf in TREE.leaves]
RESNET = dict(type='ResNet', depth=18, stem_channels=16, base_channels=16, num_stages=1, out_indices=[0])
RESNET |= dict(strides=[1], dilations=[1])
VIT = dict(type='VisionTransformer', img_size=32, patch_size=8)
VIT['arch'] = dict(embed_dims=16, num_layers=1, num_heads=2, feedforward_channels=16)
RESIZE = dict(type='Resize', scale=(32, 32))
PACK = dict(type='PackInputs')
PIPELINES = {
    'images': [dict(type='hcl_mm.LoadImage'), RESIZE, PACK],
    'ten crops': [dict(type='hcl_mm.LoadImage'), RESIZE, dict(type='hcl_mm.TenCrop', crop_size=24), PACK],
    'clips': [dict(type='hcl_mm.LoadKeyframes', count=3), dict(type='hcl_mm.EachFrame', transforms=[RESIZE]), PACK],
}
FROZEN = {
    'frozen ResNet-18, clips': (512, dict(model='resnet18.a1_in1k', size=64, frames=2)),
    'frozen DINOv2': (384, dict(model='facebook/dinov2-small', size=56)),
}
SCORINGS = {
    'sigmoid': dict(scoring='sigmoid', coherent=False),
    'coherent': dict(scoring='sigmoid', coherent=True),
    'softmax': dict(scoring='softmax', coherent=False),
    'conditional': dict(scoring='conditional', coherent=False),
}
CASES = [
    *((inputs, head) for inputs in ('rows', 'images', 'clips') for head in (*SCORINGS, 'LinearClsHead')),
    *(('rows, DAG', head) for head in ('coherent', 'LinearClsHead')),
    *(('images', head) for head in ('MultiLabelLinearClsHead', 'CSRAClsHead', 'VisionTransformerClsHead')),
    ('ten crops', 'LinearClsHead'),
    *((inputs, 'ExemplarHead') for inputs in ('rows', *FROZEN)),
    *zip(FROZEN, ('sigmoid', 'LinearClsHead')),
]
ALONE = """
import os, sys
os.environ['ORT_DISABLE_TELEMETRY'] = '1'
sys.modules.update(hcl_mm=None, torch=None)
import numpy as np, onnxruntime
model, cases = onnxruntime.InferenceSession('model.onnx'), np.load('cases.npz')
run = lambda inputs: model.run(None, {model.get_inputs()[0].name: inputs})[0]
print(max(abs(run(cases['inputs'][:n]) - cases['scores'][:n]).max() for n in (1, 7)))
"""


def checkpoint(inputs: str, name: str) -> dict[str, Any]:
    """A calibrated one, as if it had been trained."""
    tree = DAG if 'DAG' in inputs else TREE
    width, extractor = FROZEN.get(inputs, (16, None))
    head: dict[str, Any] = dict(type=name, in_channels=width, num_classes=4)
    head |= dict(type='hcl_mm.HierarchicalClsHead', num_classes=7, **SCORINGS[name]) if name in SCORINGS else {}
    head |= dict(num_heads=1, lam=0.1) if name == 'CSRAClsHead' else {}
    head |= dict(type='hcl_mm.ExemplarHead', num_classes=7, examples=2000) if name == 'ExemplarHead' else {}
    has_nodes = name in (*SCORINGS, 'ExemplarHead')
    is_sigmoid = has_nodes or name in ('MultiLabelLinearClsHead', 'CSRAClsHead')
    space = LabelSpace.fit(tree, tree.names if has_nodes else LEAVES, 'sigmoid' if is_sigmoid else 'softmax')
    if inputs in PIPELINES:
        model = dict(type='ImageClassifier', backbone=VIT if name.startswith('Vision') else RESNET, head=head)
        model |= {} if name.startswith(('Vision', 'CSRA')) else dict(neck=dict(type='GlobalAveragePooling'))
        model['data_preprocessor'] = dict(mean=[100, 110, 120], std=[50, 60, 70], to_rgb=True)
    else:
        hidden = dict(hidden_channels=[]) if extractor else dict(hidden_channels=[16, 16], norm='batch')
        model = dict(type='hcl_mm.FeatureClassifier', backbone=dict(type='hcl_mm.MLP', in_channels=width, **hidden))
        model['head'] = head
    built = build_module(model)
    state = built.state_dict()
    if name == 'ExemplarHead':  # fitted, as its coefficients then nearly cancel
        rows = torch.randn(2000, width) + 1
        built.head.fc.fit(rows, (rows[:, :7] > 1).float())
    else:
        for key in [key for key in state if key.startswith('head.') or key.endswith(('cls_token', 'pos_embed'))]:
            state[key] = 2 * torch.randn_like(state[key]) / width**0.5
    exclusive = not is_sigmoid or name in ('softmax', 'conditional')
    rule = dict(threshold=0.6) if exclusive else dict(thresholds=[0.45] * len(space.hierarchy))
    record = stamp('checkpoint') | dict(classes=space.classes, activation=space.activation)
    record['hierarchy'] = space.hierarchy.to_dict()
    record['calibration'] = DecisionRule(space, 1.7, exclusive=exclusive, **rule).to_dict()
    record['inference'] = dict(model=model, pipeline=PIPELINES.get(inputs), feature_names=None, extractor=extractor)
    return {'meta': {'hcl_mm': record}, 'state_dict': state}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', default='', help='run the rows whose input or head has this')
    only = parser.parse_args().only
    torch.manual_seed(0)
    print('| Input | Head | Largest difference |\n|---|---|---|')
    for inputs, head in (case for case in CASES if only in ' '.join(case)):
        with tempfile.TemporaryDirectory() as name, torch.no_grad():
            folder = Path(name)
            try:
                torch.save(checkpoint(inputs, head), folder / 'model.pth')
                export(folder / 'model.pth', folder / 'model.onnx')
            except HclError as error:
                print(f'| {inputs} | {head} | {error} |', flush=True)
                continue
            graph = Graph(load_model(folder / 'model.pth'), None)
            example = graph.example(7, folder)[0]
            np.savez(folder / 'cases.npz', inputs=example, scores=graph(example)[0])
            difference = float(subprocess.check_output([sys.executable, '-c', ALONE], cwd=folder))
            print(f'| {inputs} | {head} | {difference:.0e} |', flush=True)


if __name__ == '__main__':
    main()
