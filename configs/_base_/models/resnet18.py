# For weights in a local file, set checkpoint to its path, or to 'safetensors://PATH'.
model = dict(
    type='ImageClassifier',
    backbone=dict(type='ResNet', depth=18, init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.a1_in1k')),
    neck=dict(type='GlobalAveragePooling'),
    head=dict(in_channels=512),
)
