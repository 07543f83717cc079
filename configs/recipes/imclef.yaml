title: The tuned recipe on ImCLEF07D
seeds: 5
metrics: [hier/hit@1, hier/mrr, hier/dist, hier/cons@3, hier/leaf_hit@1, ranking/micro_ap]
datasets:
  ImCLEF07D:
    config: bce_mlp_imclef07d.py
    refit: {train_dataloader.dataset.split: null}
methods:
  BCE: {}
  HCL, no handover:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, handover: null}]
published:
  - method: HCL
    dataset: ImCLEF07D
    source: Goyal et al. 2021
    metrics: {hier/hit@1: 91.24, hier/mrr: 93.66, hier/dist: 0.258, hier/cons@3: 0.834}
