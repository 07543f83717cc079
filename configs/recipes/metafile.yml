Collections:
- {Name: recipes}
Models:
- Name: 'auprc: BCE'
  In Collection: recipes
  Metadata: {Leaderboard: configs/recipes/auprc.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {ranking/micro_ap: 96.764, hier/violations: 42.587, hier/cons@3: 0.693, hier/leaf_hit@1: 88.635}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {ranking/micro_ap: 94.052, hier/violations: 31.726, hier/cons@3: 0.681, hier/leaf_hit@1: 83.035}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 80.34, hier/violations: 15.139, hier/cons@3: 0.833, hier/leaf_hit@1: 73.783}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.852, hier/violations: 0.171, hier/cons@3: 0.999, hier/leaf_hit@1: 68.232}
  - Task: Multi-Label Classification
    Dataset: cellcycle_FUN
    Metrics: {ranking/micro_ap: 26.764, hier/violations: 4.938, hier/cons@3: 0.98, hier/leaf_hit@1: 23.088}
  - Task: Multi-Label Classification
    Dataset: derisi_FUN
    Metrics: {ranking/micro_ap: 19.334, hier/violations: 5.117, hier/cons@3: 0.997, hier/leaf_hit@1: 14.345}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 31.094, hier/violations: 5.169, hier/cons@3: 0.963, hier/leaf_hit@1: 26.212}
  - Task: Multi-Label Classification
    Dataset: cellcycle_GO
    Metrics: {ranking/micro_ap: 41.165, hier/violations: 10.318, hier/cons@3: 0.999, hier/leaf_hit@1: 36.977}
  - Task: Multi-Label Classification
    Dataset: eisen_GO
    Metrics: {ranking/micro_ap: 45.639, hier/violations: 12.074, hier/cons@3: 0.998, hier/leaf_hit@1: 38.205}
- Name: 'auprc: HCL'
  In Collection: recipes
  Metadata: {Leaderboard: configs/recipes/auprc.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {ranking/micro_ap: 96.67, hier/violations: 30.17, hier/cons@3: 0.528, hier/leaf_hit@1: 88.801}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {ranking/micro_ap: 94.011, hier/violations: 20.212, hier/cons@3: 0.647, hier/leaf_hit@1: 82.737}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 79.747, hier/violations: 2.406, hier/cons@3: 0.801, hier/leaf_hit@1: 72.91}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.472, hier/violations: 0.144, hier/cons@3: 0.999, hier/leaf_hit@1: 67.576}
  - Task: Multi-Label Classification
    Dataset: cellcycle_FUN
    Metrics: {ranking/micro_ap: 26.151, hier/violations: 3.005, hier/cons@3: 0.986, hier/leaf_hit@1: 21.775}
  - Task: Multi-Label Classification
    Dataset: derisi_FUN
    Metrics: {ranking/micro_ap: 19.084, hier/violations: 2.946, hier/cons@3: 0.999, hier/leaf_hit@1: 13.727}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 30.494, hier/violations: 3.178, hier/cons@3: 0.964, hier/leaf_hit@1: 25.622}
  - Task: Multi-Label Classification
    Dataset: cellcycle_GO
    Metrics: {ranking/micro_ap: 38.963, hier/violations: 7.811, hier/cons@3: 1.0, hier/leaf_hit@1: 34.149}
  - Task: Multi-Label Classification
    Dataset: eisen_GO
    Metrics: {ranking/micro_ap: 43.585, hier/violations: 8.192, hier/cons@3: 0.997, hier/leaf_hit@1: 37.312}
- Name: 'auprc: Max-constraint'
  In Collection: recipes
  Metadata: {Leaderboard: configs/recipes/auprc.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {ranking/micro_ap: 96.675, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 88.966}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 79.58, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 72.978}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.926, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 68.03}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 31.156, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 26.169}
