title: Fine-tuning ResNet-18 on a CIFAR-100 subset
notes: The rate was chosen with cross entropy. Twice that rate shows whether HCL bears a schedule that is too steep.
seeds: 3
metrics: [accuracy/top1, hier/level1_acc, hier/leaf_dist, hier/severity, hier/dist@3]
datasets:
  CIFAR-100 subset:
    config: ce_resnet18_cifar100-subset.py
  CIFAR-100 subset, twice the rate:
    config: ce_resnet18_cifar100-subset.py
    options: {optim_wrapper.optimizer.lr: 0.05}
methods:
  Cross entropy: {}
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook}]
  HCL, blended to the end:
    only: [CIFAR-100 subset]
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook, handover: [1, 1]}]
