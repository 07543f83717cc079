"""A vision transformer with 8-bit layers, written once in ONNX's operators, from tensors that ``quantise`` made.

A saved model holds only those tensors. So a change to what this computes from them changes every saved model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS = ('gelu', 'gelu_tanh', 'quick_gelu')
POOLINGS = ('token', 'avg', 'map')
OPSET = 20
_ONNX_FLOAT = 1
Value = Any  # a tensor, or the name of one in a graph
Operator = Callable[..., Value]


class Network:
    """From ``(N, 3, H, W)`` pixels, 0 to 255, to the joined parts of the features and the tokens between the halves.

    Args:
        tensors: The weights, and the numbers that give the network's shape.
        op: Applies an ONNX operator: :func:`apply_in_torch`, or a :class:`GraphWriter`.
        layout: The tensors that are one number or a list of blocks, as Python's numbers.
    """

    def __init__(self, tensors: Mapping[str, Tensor], layout: Mapping[str, Any], op: Operator) -> None:
        self.tensors = tensors
        self.layout = layout
        self.op = op

    def __call__(self, pixels: Value) -> tuple[Value, Value]:
        layout = self.layout
        tokens = self._norm(self._patch_tokens(pixels), 'norm_pre')
        parts: list[Value] = []
        for block in range(layout['blocks']):
            if block == layout['cut']:
                halfway = tokens
            tokens = self._block(tokens, f'block{block}')
            if block in layout['pooled_blocks']:
                normed = self._norm(tokens, 'norm')
                parts.insert(0, self._mean_of_patches(normed))
        return self.op('Concat', self._output(normed), *parts, axis=1), halfway

    def _patch_tokens(self, pixels: Value) -> Value:
        op = self.op
        patch, grid = self.layout['patch'], self.layout['grid']
        squares = op('Reshape', pixels, [0, 3, grid, patch, grid, patch])
        squares = op('Reshape', op('Transpose', squares, perm=[0, 2, 4, 1, 3, 5]), [0, grid * grid, -1])
        tokens = op('MatMul', squares, self.tensors['patch_weight'])
        if prefixes := self.layout['prefixes']:
            tokens = op('Pad', tokens, [0, prefixes, 0, 0, 0, 0])
        return op('Add', tokens, self.tensors['positions'])

    def _block(self, tokens: Value, name: str) -> Value:
        op = self.op
        heads, width = self.layout['heads'], self.tensors['positions'].shape[-1]
        normed = self._rounded(self._norm(tokens, f'{name}_norm1'), f'{name}_query')
        query, key, value = (
            op(
                'Transpose',
                op('Reshape', self._int8_layer(normed, f'{name}_{part}'), [0, 0, heads, width // heads]),
                perm=order,
            )
            for part, order in (('query', [0, 2, 1, 3]), ('key', [0, 2, 3, 1]), ('value', [0, 2, 1, 3]))
        )
        mixed = op('MatMul', op('Softmax', op('MatMul', query, key), axis=-1), value)
        mixed = op('Reshape', op('Transpose', mixed, perm=[0, 2, 1, 3]), [0, 0, width])
        tokens = op('Add', tokens, self._int8_layer(self._rounded(mixed, f'{name}_proj'), f'{name}_proj'))
        normed = self._rounded(self._norm(tokens, f'{name}_norm2'), f'{name}_fc1')
        hidden = self._activation(self._int8_layer(normed, f'{name}_fc1'))
        hidden = self._rounded(op('Mul', hidden, self.tensors[f'{name}_smoothing']), f'{name}_fc2')
        return op('Add', tokens, self._int8_layer(hidden, f'{name}_fc2'))

    def _output(self, tokens: Value) -> Value:
        pooling = POOLINGS[self.layout['pooling']]
        if pooling == 'map':
            pooled = self._attention_pool(tokens)
        elif pooling == 'avg':
            pooled = self._mean_of_patches(tokens)
        else:
            pooled = self.op('Reshape', self.op('Slice', tokens, [0], [1], [1]), [0, -1])
        return self._float_layer(self._norm(pooled, 'fc_norm'), 'head')

    def _attention_pool(self, tokens: Value) -> Value:
        """Its one query is constant, so the keys are folded into it, and the values are taken after the pooling."""
        op = self.op
        scores = op('Transpose', op('MatMul', tokens, self.tensors['pool_query']), perm=[0, 2, 1])
        by_head = op('Transpose', op('MatMul', op('Softmax', scores, axis=-1), tokens), perm=[1, 0, 2])
        values = op('Transpose', op('MatMul', by_head, self.tensors['pool_value']), perm=[1, 0, 2])
        pooled = self._float_layer(op('Reshape', values, [0, -1]), 'pool_proj')
        hidden = self._activation(self._float_layer(self._norm(pooled, 'pool_norm'), 'pool_fc1'))
        return op('Add', pooled, self._float_layer(hidden, 'pool_fc2'))

    def _mean_of_patches(self, tokens: Value) -> Value:
        patches = self.op('Slice', tokens, [self.layout['prefixes']], [self.tensors['positions'].shape[-2]], [1])
        return self.op('ReduceMean', patches, [1], keepdims=0)

    def _activation(self, values: Value) -> Value:
        activation = ACTIVATIONS[self.layout['activation']]
        if activation == 'quick_gelu':
            return self.op('Mul', values, self.op('Sigmoid', self.op('Mul', values, torch.tensor(1.702))))
        return self.op('Gelu', values, approximate='tanh' if activation == 'gelu_tanh' else 'none')

    def _norm(self, values: Value, name: str) -> Value:
        if f'{name}_weight' not in self.tensors:
            return values
        weight, bias = self.tensors[f'{name}_weight'], self.tensors[f'{name}_bias']
        return self.op('LayerNormalization', values, weight, bias, epsilon=self.layout['epsilon'])

    def _rounded(self, values: Value, layer: str) -> Value:
        """A layer's input on its 256 steps. A runtime keeps it in bytes, and multiplies those."""
        step, zero = self.tensors[f'{layer}_step'], self.tensors[f'{layer}_zero']
        return self.op('DequantizeLinear', self.op('QuantizeLinear', values, step, zero), step, zero)

    def _int8_layer(self, values: Value, name: str) -> Value:
        scales = self.tensors[f'{name}_scales']
        zeros = torch.zeros(len(scales), dtype=torch.int8)
        weight = self.op('DequantizeLinear', self.tensors[f'{name}_weight'], scales, zeros, axis=1)
        return self.op('Add', self.op('MatMul', values, weight), self.tensors[f'{name}_bias'])

    def _float_layer(self, values: Value, name: str) -> Value:
        if f'{name}_weight' not in self.tensors:
            return values
        return self.op('Add', self.op('MatMul', values, self.tensors[f'{name}_weight']), self.tensors[f'{name}_bias'])


class IntegerNetwork(Network):
    """The same network with its products of bytes spelled out. ONNX Runtime would otherwise multiply floats."""

    def _rounded(self, values: Value, layer: str) -> Value:
        return self.op('QuantizeLinear', values, self.tensors[f'{layer}_step'], self.tensors[f'{layer}_zero'])

    def _int8_layer(self, values: Value, name: str) -> Value:
        op = self.op
        sums = op('MatMulInteger', values, self.tensors[f'{name}_weight'], self.tensors[f'{name}_zero'])
        scales = self.tensors[f'{name}_step'] * self.tensors[f'{name}_scales']
        return op('Add', op('Mul', op('Cast', sums, to=_ONNX_FLOAT), scales), self.tensors[f'{name}_bias'])


class GraphWriter:
    """Collects a network's operators as ONNX nodes, and its tensors and lists as constants."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Value, output: str | None = None, **attributes: Any) -> str:
        from onnx import helper

        output = output or f'int8_value{len(self.nodes)}'
        self.nodes.append(helper.make_node(operator, list(map(self._name, inputs)), [output], **attributes))
        return output

    def model(self, input_name: str, shape: Sequence[int | str], outputs: list[str]) -> bytes:
        """The ONNX file's content."""
        from onnx import TensorProto, helper

        inputs = [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, shape)]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, 'int8', inputs, results, self.constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid('', OPSET)], ir_version=9
        ).SerializeToString()

    def _name(self, value: Value) -> str:
        from onnx import numpy_helper

        if isinstance(value, str):
            return value
        array = value.numpy(force=True) if isinstance(value, Tensor) else np.array(value, np.int64)
        self.constants.append(numpy_helper.from_array(array, f'int8_constant{len(self.constants)}'))
        return self.constants[-1].name


_IN_TORCH: dict[str, Operator] = {
    'Add': torch.add,
    'Concat': lambda *values, axis: torch.cat(values, axis),
    'DequantizeLinear': lambda values, step, zero, axis=None: (values.float() - zero.float()) * step,
    'Gelu': F.gelu,
    'LayerNormalization': lambda values, weight, bias, epsilon: F.layer_norm(
        values, weight.shape, weight, bias, epsilon
    ),
    'MatMul': torch.matmul,
    'Mul': torch.mul,
    'Pad': lambda values, pads: F.pad(values, (0, 0, pads[1], 0)),
    'QuantizeLinear': lambda values, step, zero: ((values / step).round() + zero).clamp(0, 255),
    'ReduceMean': lambda values, axes, keepdims: values.mean(axes),
    'Reshape': lambda values, shape: values.reshape([side or values.shape[axis] for axis, side in enumerate(shape)]),
    'Sigmoid': torch.sigmoid,
    'Slice': lambda values, starts, ends, axes: values.narrow(axes[0], starts[0], ends[0] - starts[0]),
    'Softmax': lambda values, axis: values.softmax(axis),
    'Transpose': lambda values, perm: values.permute(perm),
}


def apply_in_torch(operator: str, *inputs: Value, **attributes: Any) -> Tensor:
    """The operators as :class:`Network` uses them, in float32. It is no faster than the network before quantising."""
    return _IN_TORCH[operator](*inputs, **attributes)
