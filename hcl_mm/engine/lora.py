"""MMPretrain's ``LoRAModel`` loads its base weights as it is built, and hides them from its state dict."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from hcl_mm.engine.config import as_list, is_type
from hcl_mm.errors import HclError


def lora_models(model: nn.Module) -> dict[str, Any]:
    """The LoRA wrappers inside a model, by name."""
    return {name: module for name, module in model.named_modules() if hasattr(type(module), 'apply_lora')}


def reveal_base_weights(model: nn.Module) -> None:
    """Make a model's state dict whole, and have loading report the base weights that a checkpoint lacks.

    Args:
        model: It is changed in place. One without LoRA stays as it is.
    """
    for wrapper in lora_models(model).values():
        wrapper._state_dict_hooks.clear()
        wrapper._load_state_dict_post_hooks.clear()


def base_checkpoint(wrapper: Any) -> str | None:
    """The file that a LoRA wrapper took its base weights from; None if they are random."""
    init_configs = as_list(getattr(wrapper.module, 'init_cfg', None))
    return next(
        (config['checkpoint'] for config in init_configs if is_type(config, 'Pretrained', 'PretrainedInit')), None
    )


def missing_base_weights(model: nn.Module, state: Mapping[str, Tensor], source: str) -> dict[str, Tensor]:
    """The base weights for a checkpoint that holds LoRA's adapters alone, as the model's config has loaded them."""
    missing: dict[str, Tensor] = {}
    for prefix, wrapper in lora_models(model).items():
        names = [name for name in state if name.removeprefix('module.').startswith(f'{prefix}.')]
        if not names or not all('.lora_' in name for name in names):
            continue
        if base_checkpoint(wrapper) is None:
            raise HclError(
                f"{source}: holds LoRA's adapters without the weights that they adapt. Name those in the config: "
                f"model.{prefix}.module.init_cfg = dict(type='Pretrained', checkpoint=FILE, prefix='backbone')."
            )
        reveal_base_weights(wrapper)
        weights = wrapper.state_dict(prefix=f'{prefix}.')
        missing |= {name: value.clone() for name, value in weights.items() if '.lora_' not in name}
    return missing


@contextmanager
def without_adapters(wrapper: Any) -> Iterator[Any]:
    """The wrapped network with its layers as they were before LoRA, under the names that its base weights have."""
    adapted = [
        (parent, name, layer)
        for parent in wrapper.module.modules()
        for name, layer in parent.named_children()
        if hasattr(layer, 'original_layer')
    ]
    for parent, name, layer in adapted:
        setattr(parent, name, layer.original_layer)
    try:
        yield wrapper.module
    finally:
        for parent, name, layer in adapted:
            setattr(parent, name, layer)
