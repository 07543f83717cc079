title: The HCL paper's comparison
notes: >-
  The paper's network. RCV1 stands in for its Reuters, and frozen features of a CIFAR-100 subset for its iNaturalist.
  Each method with a setting tries two values on validation data.
seeds: 5
metrics: [hier/hit@1, hier/mrr, hier/dist, hier/cons@3, hier/leaf_hit@1]
select_by: hier/mrr
alpha: 0.05
datasets:
  ImCLEF07D:
    config: bce_mlp_imclef07d.py
  ImCLEF07A:
    config: [../_base_/models/mlp_paper.py, ../_base_/datasets/imclef07a.py, ../_base_/schedules/adam_paper.py, ../_base_/default_runtime.py]
  Diatoms:
    config: [../_base_/models/mlp_paper.py, ../_base_/datasets/diatoms.py, ../_base_/schedules/adam_paper.py, ../_base_/default_runtime.py]
    options: {train_cfg.max_epochs: 40}
  RCV1 stand-in:
    config: bce_mlp_reuters-rcv1.py
  CIFAR-100 features:
    config: [../_base_/models/mlp_paper.py, ../_base_/datasets/cifar100-subset_features.py, ../_base_/schedules/adam_paper.py, ../_base_/default_runtime.py]
    options: {train_cfg.max_epochs: 5}
methods:
  BCE: {}
  Focal:
    options:
      model.head.loss: {type: hcl_mm.FocalLoss}
    grid: {model.head.loss.gamma: [1, 2]}
  HXE:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCrossEntropyLoss}
    grid: {model.head.loss.alpha: [0.1, 0.5]}
  Soft labels:
    options:
      model.head.loss: {type: hcl_mm.SoftLabelLoss}
    grid: {model.head.loss.beta: [10, 20]}
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, share: 0.4, release: null, handover: null}]
    grid: {custom_hooks.0.share: [0.4, 0.8]}
published:
  - method: BCE
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.35, hier/mrr: 92.97, hier/dist: 0.285, hier/cons@3: 0.765}
  - method: Focal
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.14, hier/mrr: 93.76, hier/dist: 0.263, hier/cons@3: 0.764}
  - method: HXE
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.45, hier/mrr: 93.27, hier/dist: 0.279, hier/cons@3: 0.766}
  - method: Soft labels
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 89.95, hier/mrr: 93.85, hier/dist: 0.3, hier/cons@3: 0.939}
  - method: HCL
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 91.24, hier/mrr: 93.66, hier/dist: 0.258, hier/cons@3: 0.834}
