# First make the taxonomy: hcl-mm hierarchy from-wordnet imagenet -o data/imagenet/wordnet.csv
_base_ = 'mmpretrain::resnet/resnet50_8xb32_in1k.py'
model = dict(
    head=dict(
        loss=dict(
            _delete_=True,
            type='hcl_mm.HierarchicalCurriculumLoss',
            hierarchy='data/imagenet/wordnet.csv',
            activation='softmax',
        )
    )
)
custom_hooks = [dict(type='hcl_mm.CurriculumHook')]
val_evaluator = [dict(type='Accuracy', topk=(1, 5)), dict(type='hcl_mm.HierarchicalMetric')]
test_evaluator = val_evaluator
