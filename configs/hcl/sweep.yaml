title: The share of classes selected at the start
seeds: 5
metrics: [hier/hit@1, hier/mrr, hier/dist, hier/cons@3, hier/leaf_hit@1]
datasets:
  ImCLEF07D:
    config: bce_mlp_imclef07d.py
methods:
  BCE: {}
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, share: 0.4, release: null, handover: null}]
    sweep: {custom_hooks.0.share: [0.2, 0.4, 0.6, 0.8, 1.0]}
