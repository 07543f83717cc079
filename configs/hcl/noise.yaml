title: Label noise on ImCLEF07D
notes: A share of the training labels is moved to a random wrong leaf. The test labels are clean.
seeds: 3
metrics: [hier/hit@1, hier/mrr, hier/dist, hier/cons@3, hier/leaf_hit@1]
datasets:
  20% noise:
    config: bce_mlp_imclef07d.py
    options: {train_dataloader.dataset.label_noise: 0.2}
  40% noise:
    config: bce_mlp_imclef07d.py
    options: {train_dataloader.dataset.label_noise: 0.4}
methods:
  BCE: {}
  HCL, paper's form:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, share: 0.4, release: null, handover: null}]
  HCL, default:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook}]
