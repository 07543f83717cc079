title: The difficulty paper's Table 1, on frozen ResNet-18 features
notes: A linear head under SGD. Every method chooses its learning rate among the same three, on validation data.
seeds: 5
metrics: [ranking/map, ranking/auc, ranking/micro_ap]
datasets:
  Corel5k:
    config: bce_linear_corel5k.py
    grid: {optim_wrapper.optimizer.lr: [0.003, 0.01, 0.03]}
  UC Merced:
    config: bce_linear_ucmerced.py
    grid: {optim_wrapper.optimizer.lr: [0.003, 0.01, 0.03]}
methods:
  No weights: {}
  Frequency:
    options:
      model.head.loss: {type: hcl_mm.DifficultyWeightedLoss}
      custom_hooks: [{type: hcl_mm.DifficultyHook, factors: [frequency]}]
  Visual variation:
    options:
      model.head.loss: {type: hcl_mm.DifficultyWeightedLoss}
      custom_hooks: [{type: hcl_mm.DifficultyHook, factors: [visual]}]
  Semantic abstraction:
    options:
      model.head.loss: {type: hcl_mm.DifficultyWeightedLoss}
      custom_hooks: [{type: hcl_mm.DifficultyHook, factors: [semantic]}]
  Co-occurrence:
    options:
      model.head.loss: {type: hcl_mm.DifficultyWeightedLoss}
      custom_hooks: [{type: hcl_mm.DifficultyHook, factors: [cooccurrence]}]
  All factors:
    options:
      model.head.loss: {type: hcl_mm.DifficultyWeightedLoss}
      custom_hooks: [{type: hcl_mm.DifficultyHook}]
  Asymmetric loss:
    options:
      model.head.loss: {type: AsymmetricLoss}
  Class-balanced:
    options:
      model.head.loss: {type: hcl_mm.ClassBalancedLoss}
  Difficulty curriculum:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss, constraint: false}
      custom_hooks:
        - {type: hcl_mm.DifficultyHook}
        - {type: hcl_mm.CurriculumHook, order: difficulty, release: 0.5, handover: null}
