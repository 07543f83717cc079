# Loaders and metrics for any data set of feature rows.
train_dataloader = dict(
    batch_size=128,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=True),
    collate_fn=dict(type='hcl_mm.tensor_batch'),
)
val_dataloader = dict(
    batch_size=1024,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    collate_fn=dict(type='hcl_mm.tensor_batch'),
)
test_dataloader = val_dataloader.copy()
# The hierarchical metrics see raw scores. Micro AP is taken on coherent ones, as the literature's AU(PRC) is.
val_evaluator = [dict(type='hcl_mm.HierarchicalMetric'), dict(type='hcl_mm.RankingMetric', coherent=True)]
test_evaluator = val_evaluator
