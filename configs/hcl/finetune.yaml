title: Fine-tuning ResNet-18 on a CIFAR-100 subset
seeds: 3
metrics: [accuracy/top1, hier/level1_acc, hier/leaf_dist, hier/severity, hier/dist@3]
datasets:
  CIFAR-100 subset:
    config: ce_resnet18_cifar100-subset.py
methods:
  Cross entropy: {}
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook}]
