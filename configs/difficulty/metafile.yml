Collections:
- {Name: difficulty}
Models:
- Name: 'factors: No weights'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.821, ranking/auc: 90.948, ranking/micro_ap: 55.067}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.056, ranking/auc: 96.373, ranking/micro_ap: 91.357}
- Name: 'factors: Frequency'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.815, ranking/auc: 89.823, ranking/micro_ap: 55.557}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.116, ranking/auc: 96.442, ranking/micro_ap: 91.741}
- Name: 'factors: Visual variation'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.751, ranking/auc: 89.925, ranking/micro_ap: 55.046}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.131, ranking/auc: 96.436, ranking/micro_ap: 91.683}
- Name: 'factors: Semantic abstraction'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.809, ranking/auc: 90.916, ranking/micro_ap: 55.195}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.046, ranking/auc: 96.372, ranking/micro_ap: 91.377}
- Name: 'factors: Co-occurrence'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.517, ranking/auc: 91.083, ranking/micro_ap: 55.335}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.095, ranking/auc: 96.486, ranking/micro_ap: 91.848}
- Name: 'factors: All factors'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.945, ranking/auc: 91.043, ranking/micro_ap: 55.561}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.09, ranking/auc: 96.417, ranking/micro_ap: 91.607}
- Name: 'factors: Asymmetric loss'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 38.962, ranking/auc: 91.617, ranking/micro_ap: 52.248}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 92.897, ranking/auc: 96.411, ranking/micro_ap: 91.656}
- Name: 'factors: Class-balanced'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.778, ranking/auc: 89.899, ranking/micro_ap: 55.085}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.169, ranking/auc: 96.487, ranking/micro_ap: 91.911}
- Name: 'factors: Difficulty curriculum'
  In Collection: difficulty
  Metadata: {Leaderboard: configs/difficulty/factors.yaml, Seeds: 5, Split: test}
  Results:
  - Task: Multi-Label Classification
    Dataset: Corel5k
    Metrics: {ranking/map: 41.484, ranking/auc: 90.958, ranking/micro_ap: 55.023}
  - Task: Multi-Label Classification
    Dataset: UC Merced
    Metrics: {ranking/map: 93.053, ranking/auc: 96.352, ranking/micro_ap: 91.209}
