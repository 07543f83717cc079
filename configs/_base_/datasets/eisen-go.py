# Yeast gene functions, in the Gene Ontology DAG.
_base_ = 'features.py'
train_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_GO.train.arff'))
val_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_GO.valid.arff'))
test_dataloader = dict(dataset=dict(type='hcl_mm.ArffDataset', ann_file='data/hmc/eisen_GO.test.arff'))
ontology_roots = ['GO0003674', 'GO0005575', 'GO0008150']  # the literature does not score them
val_evaluator = [
    dict(type='hcl_mm.HierarchicalMetric', ignore=ontology_roots),
    dict(type='hcl_mm.RankingMetric', coherent=True, ignore=ontology_roots),
]
test_evaluator = val_evaluator
