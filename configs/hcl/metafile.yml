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
- Name: 'comparison: BCE'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/comparison.yaml, Seeds: 5, Split: test}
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
- Name: 'comparison: Focal'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/comparison.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.642, hier/mrr: 92.693, hier/dist: 0.307, hier/cons@3: 0.716, hier/leaf_hit@1: 79.543}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 91.69, hier/mrr: 94.011, hier/dist: 0.247, hier/cons@3: 0.694, hier/leaf_hit@1: 86.083}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 72.732, hier/mrr: 79.219, hier/dist: 0.811, hier/cons@3: 0.898, hier/leaf_hit@1: 66.103}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 94.413, hier/mrr: 96.62, hier/dist: 0.223, hier/cons@3: 0.982, hier/leaf_hit@1: 74.931}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 73.028, hier/mrr: 80.723, hier/dist: 0.534, hier/cons@3: 0.918, hier/leaf_hit@1: 59.592}
- Name: 'comparison: HXE'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/comparison.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 90.338, hier/mrr: 92.554, hier/dist: 0.29, hier/cons@3: 1.0, hier/leaf_hit@1: 79.901}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 92.684, hier/mrr: 94.125, hier/dist: 0.219, hier/cons@3: 1.0, hier/leaf_hit@1: 86.024}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 71.176, hier/mrr: 76.13, hier/dist: 0.865, hier/cons@3: 1.0, hier/leaf_hit@1: 64.874}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 94.267, hier/mrr: 96.187, hier/dist: 0.229, hier/cons@3: 1.0, hier/leaf_hit@1: 75.325}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 73.544, hier/mrr: 79.417, hier/dist: 0.529, hier/cons@3: 1.0, hier/leaf_hit@1: 58.372}
- Name: 'comparison: Soft labels'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/comparison.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 90.08, hier/mrr: 92.238, hier/dist: 0.298, hier/cons@3: 1.0, hier/leaf_hit@1: 79.384}
  - Task: Multi-Label Classification
    Dataset: ImCLEF07A
    Metrics: {hier/hit@1: 92.644, hier/mrr: 94.312, hier/dist: 0.221, hier/cons@3: 1.0, hier/leaf_hit@1: 86.163}
  - Task: Multi-Label Classification
    Dataset: Diatoms
    Metrics: {hier/hit@1: 71.575, hier/mrr: 77.746, hier/dist: 0.853, hier/cons@3: 1.0, hier/leaf_hit@1: 64.632}
  - Task: Multi-Label Classification
    Dataset: RCV1 stand-in
    Metrics: {hier/hit@1: 94.273, hier/mrr: 96.268, hier/dist: 0.229, hier/cons@3: 1.0, hier/leaf_hit@1: 76.303}
  - Task: Multi-Label Classification
    Dataset: CIFAR-100 features
    Metrics: {hier/hit@1: 73.068, hier/mrr: 79.193, hier/dist: 0.539, hier/cons@3: 1.0, hier/leaf_hit@1: 58.096}
- Name: 'comparison: HCL'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/comparison.yaml, Seeds: 5, Split: test}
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
    Metrics: {hier/hit@1: 72.18, hier/mrr: 79.305, hier/dist: 0.55, hier/cons@3: 0.944, hier/leaf_hit@1: 57.652}
- Name: 'sweep: BCE'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.602, hier/mrr: 92.767, hier/dist: 0.308, hier/cons@3: 0.726, hier/leaf_hit@1: 79.523}
- Name: 'sweep: HCL, share 0.2'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 80.378, hier/mrr: 87.522, hier/dist: 0.525, hier/cons@3: 0.867, hier/leaf_hit@1: 75.626}
- Name: 'sweep: HCL, share 0.4'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 90.0, hier/mrr: 92.712, hier/dist: 0.296, hier/cons@3: 0.867, hier/leaf_hit@1: 79.384}
- Name: 'sweep: HCL, share 0.6'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.583, hier/mrr: 92.477, hier/dist: 0.309, hier/cons@3: 0.86, hier/leaf_hit@1: 78.887}
- Name: 'sweep: HCL, share 0.8'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.901, hier/mrr: 92.693, hier/dist: 0.3, hier/cons@3: 0.854, hier/leaf_hit@1: 79.423}
- Name: 'sweep: HCL, share 1.0'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/sweep.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: ImCLEF07D
    Metrics: {hier/hit@1: 89.483, hier/mrr: 92.465, hier/dist: 0.312, hier/cons@3: 0.853, hier/leaf_hit@1: 79.185}
- Name: 'noise: BCE'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/noise.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: 20% noise
    Metrics: {hier/hit@1: 86.448, hier/mrr: 90.885, hier/dist: 0.398, hier/cons@3: 0.752, hier/leaf_hit@1: 75.547}
  - Task: Multi-Label Classification
    Dataset: 40% noise
    Metrics: {hier/hit@1: 81.875, hier/mrr: 88.098, hier/dist: 0.537, hier/cons@3: 0.818, hier/leaf_hit@1: 70.908}
- Name: 'noise: HCL, paper''s form'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/noise.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: 20% noise
    Metrics: {hier/hit@1: 85.487, hier/mrr: 89.538, hier/dist: 0.428, hier/cons@3: 0.827, hier/leaf_hit@1: 74.851}
  - Task: Multi-Label Classification
    Dataset: 40% noise
    Metrics: {hier/hit@1: 61.597, hier/mrr: 75.994, hier/dist: 0.944, hier/cons@3: 0.754, hier/leaf_hit@1: 54.307}
- Name: 'noise: HCL, default'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/noise.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: 20% noise
    Metrics: {hier/hit@1: 86.415, hier/mrr: 90.84, hier/dist: 0.4, hier/cons@3: 0.736, hier/leaf_hit@1: 74.321}
  - Task: Multi-Label Classification
    Dataset: 40% noise
    Metrics: {hier/hit@1: 81.345, hier/mrr: 87.872, hier/dist: 0.55, hier/cons@3: 0.816, hier/leaf_hit@1: 70.113}
- Name: 'finetune: Cross entropy'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/finetune.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100 subset
    Metrics: {accuracy/top1: 56.147, hier/level1_acc: 71.187, hier/leaf_dist: 0.731, hier/severity: 1.666, hier/dist@3: 1.209}
  - Task: Image Classification
    Dataset: CIFAR-100 subset, twice the rate
    Metrics: {accuracy/top1: 53.433, hier/level1_acc: 68.427, hier/leaf_dist: 0.787, hier/severity: 1.689, hier/dist@3: 1.243}
- Name: 'finetune: HCL'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/finetune.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100 subset
    Metrics: {accuracy/top1: 55.52, hier/level1_acc: 71.167, hier/leaf_dist: 0.738, hier/severity: 1.659, hier/dist@3: 1.192}
  - Task: Image Classification
    Dataset: CIFAR-100 subset, twice the rate
    Metrics: {accuracy/top1: 52.4, hier/level1_acc: 68.333, hier/leaf_dist: 0.798, hier/severity: 1.677, hier/dist@3: 1.23}
- Name: 'finetune: HCL, blended to the end'
  In Collection: hcl
  Metadata: {Leaderboard: configs/hcl/finetune.yaml, Seeds: 3, Split: test}
  Results:
  - Task: Image Classification
    Dataset: CIFAR-100 subset
    Metrics: {accuracy/top1: 54.44, hier/level1_acc: 70.933, hier/leaf_dist: 0.744, hier/severity: 1.633, hier/dist@3: 1.165}
