title: AU(PRC) on nine benchmarks
notes: >-
  Micro AP on coherent scores, with GO's roots not scored, trained on the training and validation data, at the last
  epoch. Each recipe was chosen with BCE on validation data, and is the same for the three losses. fit has its
  default settings on every set.
seeds: 3
metrics: [ranking/micro_ap, hier/violations, hier/cons@3, hier/leaf_hit@1]
baseline: BCE
datasets:
  ImCLEF07A:
    config: bce_mlp_imclef07a.py
    refit: {train_dataloader.dataset.split: null}
  ImCLEF07D:
    config: bce_mlp_imclef07d.py
    refit: {train_dataloader.dataset.split: null}
  Diatoms:
    config: bce_mlp_diatoms.py
    refit: {train_dataloader.dataset.split: null}
  Enron:
    config: bce_mlp_enron.py
    refit: {train_dataloader.dataset.split: null}
  cellcycle_FUN:
    config: bce_mlp_cellcycle-fun.py
    refit:
      train_dataloader.dataset.ann_file: [data/hmc/cellcycle_FUN.train.arff, data/hmc/cellcycle_FUN.valid.arff]
  derisi_FUN:
    config: bce_mlp_derisi-fun.py
    refit:
      train_dataloader.dataset.ann_file: [data/hmc/derisi_FUN.train.arff, data/hmc/derisi_FUN.valid.arff]
  eisen_FUN:
    config: bce_mlp_eisen-fun.py
    refit:
      train_dataloader.dataset.ann_file: [data/hmc/eisen_FUN.train.arff, data/hmc/eisen_FUN.valid.arff]
  cellcycle_GO:
    config: bce_mlp_cellcycle-go.py
    refit:
      train_dataloader.dataset.ann_file: [data/hmc/cellcycle_GO.train.arff, data/hmc/cellcycle_GO.valid.arff]
  eisen_GO:
    config: bce_mlp_eisen-go.py
    refit:
      train_dataloader.dataset.ann_file: [data/hmc/eisen_GO.train.arff, data/hmc/eisen_GO.valid.arff]
methods:
  BCE: {}
  HCL:
    options:
      model.head.loss: {type: hcl_mm.HierarchicalCurriculumLoss}
      custom_hooks: [{type: hcl_mm.CurriculumHook}]
  Max-constraint:
    options:
      model.head.loss: {type: hcl_mm.MaxConstraintLoss}
  fit:
    fit: {}
published:
  - {method: C-HMCNN, dataset: ImCLEF07A, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 95.6}}
  - {method: C-HMCNN, dataset: ImCLEF07D, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 92.7}}
  - {method: C-HMCNN, dataset: Diatoms, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 75.8}}
  - {method: C-HMCNN, dataset: Enron, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 75.6}}
  - {method: C-HMCNN, dataset: cellcycle_FUN, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 25.5}}
  - {method: C-HMCNN, dataset: derisi_FUN, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 19.5}}
  - {method: C-HMCNN, dataset: eisen_FUN, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 30.6}}
  - {method: C-HMCNN, dataset: cellcycle_GO, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 41.3}}
  - {method: C-HMCNN, dataset: eisen_GO, source: Giunchiglia and Lukasiewicz 2020, metrics: {ranking/micro_ap: 45.5}}
