title: The HCL paper's ablation
notes: >-
  The paper's network. RCV1 stands in for its Reuters, and frozen features of a CIFAR-100 subset for its iNaturalist.
seeds: 5
metrics: [hier/hit@1, hier/mrr, hier/dist, hier/cons@3, hier/leaf_hit@1]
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
  HCL-Hier:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss, curriculum: false}
  HCL-CL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss, constraint: false}
      custom_hooks: [{type: hcl_mm.CurriculumHook, share: 0.4, release: null, handover: null}]
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, share: 0.4, release: null, handover: null}]
published:
  - method: BCE
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.35, hier/mrr: 92.97, hier/dist: 0.285, hier/cons@3: 0.765}
  - method: HCL-Hier
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.45, hier/mrr: 93.27, hier/dist: 0.283, hier/cons@3: 0.769}
  - method: HCL-CL
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 90.75, hier/mrr: 93.41, hier/dist: 0.274, hier/cons@3: 0.838}
  - method: HCL
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 91.24, hier/mrr: 93.66, hier/dist: 0.258, hier/cons@3: 0.834}
