# The paper's HCL-Hier: the constraint alone.
_base_ = 'bce_mlp_imclef07d.py'
model = dict(head=dict(loss=dict(type='hcl_mm.HierarchicalCurriculumLoss', curriculum=False)))
