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
    Metrics: {ranking/micro_ap: 96.749, hier/violations: 35.044, hier/cons@3: 0.631, hier/leaf_hit@1: 88.469}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {ranking/micro_ap: 94.07, hier/violations: 20.173, hier/cons@3: 0.657, hier/leaf_hit@1: 83.333}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 80.395, hier/violations: 3.446, hier/cons@3: 0.806, hier/leaf_hit@1: 73.414}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.699, hier/violations: 0.16, hier/cons@3: 0.999, hier/leaf_hit@1: 67.828}
  - Task: Multi-Label Classification
    Dataset: cellcycle_FUN
    Metrics: {ranking/micro_ap: 26.437, hier/violations: 4.229, hier/cons@3: 0.982, hier/leaf_hit@1: 22.271}
  - Task: Multi-Label Classification
    Dataset: derisi_FUN
    Metrics: {ranking/micro_ap: 19.248, hier/violations: 4.36, hier/cons@3: 0.999, hier/leaf_hit@1: 13.904}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 30.898, hier/violations: 4.281, hier/cons@3: 0.962, hier/leaf_hit@1: 26.127}
  - Task: Multi-Label Classification
    Dataset: cellcycle_GO
    Metrics: {ranking/micro_ap: 40.919, hier/violations: 9.901, hier/cons@3: 0.999, hier/leaf_hit@1: 36.378}
  - Task: Multi-Label Classification
    Dataset: eisen_GO
    Metrics: {ranking/micro_ap: 45.42, hier/violations: 11.579, hier/cons@3: 0.993, hier/leaf_hit@1: 38.733}
- Name: 'auprc: Max-constraint'
  In Collection: recipes
  Metadata: {Leaderboard: configs/recipes/auprc.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {ranking/micro_ap: 96.675, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 88.966}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {ranking/micro_ap: 94.008, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 83.035}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 79.58, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 72.978}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.926, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 68.03}
  - Task: Multi-Label Classification
    Dataset: cellcycle_FUN
    Metrics: {ranking/micro_ap: 26.583, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 22.329}
  - Task: Multi-Label Classification
    Dataset: derisi_FUN
    Metrics: {ranking/micro_ap: 19.303, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 14.403}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 31.156, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 26.169}
  - Task: Multi-Label Classification
    Dataset: cellcycle_GO
    Metrics: {ranking/micro_ap: 40.922, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 37.575}
  - Task: Multi-Label Classification
    Dataset: eisen_GO
    Metrics: {ranking/micro_ap: 45.51, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 38.611}
- Name: 'auprc: fit'
  In Collection: recipes
  Metadata: {Leaderboard: configs/recipes/auprc.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {ranking/micro_ap: 96.727, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 88.502}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {ranking/micro_ap: 93.842, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 83.234}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {ranking/micro_ap: 80.949, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 74.22}
  - Task: Multi-Label Classification
    Dataset: Enron
    Metrics: {ranking/micro_ap: 76.287, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 66.01}
  - Task: Multi-Label Classification
    Dataset: cellcycle_FUN
    Metrics: {ranking/micro_ap: 27.02, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 22.971}
  - Task: Multi-Label Classification
    Dataset: derisi_FUN
    Metrics: {ranking/micro_ap: 19.714, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 15.461}
  - Task: Multi-Label Classification
    Dataset: eisen_FUN
    Metrics: {ranking/micro_ap: 31.509, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 27.897}
  - Task: Multi-Label Classification
    Dataset: cellcycle_GO
    Metrics: {ranking/micro_ap: 41.488, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 37.085}
  - Task: Multi-Label Classification
    Dataset: eisen_GO
    Metrics: {ranking/micro_ap: 46.288, hier/violations: 0.0, hier/cons@3: 1.0, hier/leaf_hit@1: 39.87}
