# The paper's HCL-CL: the curriculum alone.
_base_ = 'hcl_mlp_imclef07d.py'
model = dict(head=dict(loss=dict(constraint=False)))
