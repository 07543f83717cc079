Collections:
- {Name: hcl}
Models:
- Name: 'ablation: BCE'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/ablation.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.602, hier/mrr: 92.767, hier/dist: 0.308, hier/cons@3: 0.726, hier/leaf_hit@1: 79.523}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 91.69, hier/mrr: 93.992, hier/dist: 0.247, hier/cons@3: 0.758, hier/leaf_hit@1: 86.203}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 70.417, hier/mrr: 77.779, hier/dist: 0.879, hier/cons@3: 0.901, hier/leaf_hit@1: 63.927}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 94.08, hier/mrr: 96.499, hier/dist: 0.237, hier/cons@3: 0.989, hier/leaf_hit@1: 72.724}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 73.344, hier/mrr: 80.955, hier/dist: 0.529, hier/cons@3: 0.926, hier/leaf_hit@1: 59.296}
- Name: 'ablation: HCL-Hier'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/ablation.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.583, hier/mrr: 92.515, hier/dist: 0.309, hier/cons@3: 0.854, hier/leaf_hit@1: 79.105}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 91.312, hier/mrr: 93.496, hier/dist: 0.259, hier/cons@3: 0.858, hier/leaf_hit@1: 84.632}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 72.125, hier/mrr: 77.979, hier/dist: 0.825, hier/cons@3: 0.917, hier/leaf_hit@1: 64.935}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 93.707, hier/mrr: 96.031, hier/dist: 0.252, hier/cons@3: 0.989, hier/leaf_hit@1: 74.206}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 72.516, hier/mrr: 79.493, hier/dist: 0.544, hier/cons@3: 0.944, hier/leaf_hit@1: 57.828}
- Name: 'ablation: HCL-CL'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/ablation.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.602, hier/mrr: 92.709, hier/dist: 0.308, hier/cons@3: 0.721, hier/leaf_hit@1: 79.423}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 91.869, hier/mrr: 94.097, hier/dist: 0.242, hier/cons@3: 0.756, hier/leaf_hit@1: 86.203}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 71.233, hier/mrr: 78.296, hier/dist: 0.856, hier/cons@3: 0.902, hier/leaf_hit@1: 64.914}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 93.873, hier/mrr: 96.368, hier/dist: 0.245, hier/cons@3: 0.983, hier/leaf_hit@1: 73.425}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 73.26, hier/mrr: 80.859, hier/dist: 0.53, hier/cons@3: 0.922, hier/leaf_hit@1: 59.544}
- Name: 'ablation: HCL'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/ablation.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 90.0, hier/mrr: 92.712, hier/dist: 0.296, hier/cons@3: 0.867, hier/leaf_hit@1: 79.384}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 91.431, hier/mrr: 93.534, hier/dist: 0.256, hier/cons@3: 0.888, hier/leaf_hit@1: 84.751}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 72.505, hier/mrr: 78.216, hier/dist: 0.817, hier/cons@3: 0.925, hier/leaf_hit@1: 64.975}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 93.713, hier/mrr: 95.962, hier/dist: 0.251, hier/cons@3: 0.987, hier/leaf_hit@1: 71.447}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 72.268, hier/mrr: 79.317, hier/dist: 0.549, hier/cons@3: 0.946, hier/leaf_hit@1: 57.46}
