"""The hook that makes sure that a model starts from the weights that it was given."""

from typing import Any

from mmengine.hooks import Hook
from torch import nn

from hcl_mm.engine.config import as_list, is_type
from hcl_mm.engine.lora import base_checkpoint, lora_models, without_adapters
from hcl_mm.engine.runner import model_of
from hcl_mm.errors import HclError, listing
from hcl_mm.models.binding import find_head
from hcl_mm.type_aliases import StateDict

_ENOUGH = 0.9  # of a network's values; a new first layer or a new norm is a usual change


class WeightsHook(Hook):
    """Stops training where pretrained weights or ``load_from`` leave most of the network random. MMEngine only warns.

    It watches the loading itself, as a network may rename or resize weights on the way in.

    Args:
        model: The model, before any weights are loaded into it.
    """

    priority = 'HIGH'

    def __init__(self, model: nn.Module) -> None:
        self._filled: set[int] = set()

        def record_filled(module: nn.Module, state: StateDict, prefix: str, *_: Any) -> None:
            for name, parameter in module.named_parameters(recurse=False):
                if getattr(state.get(prefix + name), 'shape', None) == parameter.shape:
                    self._filled.add(id(parameter))

        self._handles = [module.register_load_state_dict_pre_hook(record_filled) for module in model.modules()]
        for wrapper in lora_models(model).values():
            if source := base_checkpoint(wrapper):  # it was loaded as the model was built, where nothing watched
                with without_adapters(wrapper) as network:
                    network._is_init = False
                    network.init_weights()
                    self._check(source, network, self._filled)

    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        head = find_head(model)
        spared = set(self._filled)
        if head is not None:
            spared.update(id(parameter) for parameter in head.parameters())
        spared.update(id(parameter) for name, parameter in model.named_parameters() if '.lora_' in name)
        for handle in self._handles:
            handle.remove()
        if runner._load_from:
            self._check(runner._load_from, model, spared, is_whole_model=True)
            return
        for module in model.modules():
            for init_config in as_list(getattr(module, 'init_cfg', None)):
                if is_type(init_config, 'Pretrained', 'PretrainedInit'):
                    self._check(init_config['checkpoint'], module, spared, is_whole_model=module is model)

    def _check(self, source: str, module: nn.Module, spared: set[int], is_whole_model: bool = False) -> None:
        sizes = {name: parameter.numel() for name, parameter in module.named_parameters()}
        unfilled = [name for name, parameter in module.named_parameters() if id(parameter) not in spared]
        filled_size = sum(parameter.numel() for parameter in module.parameters() if id(parameter) in self._filled)
        share = filled_size / max(1, filled_size + sum(sizes[name] for name in unfilled))
        if unfilled and share < _ENOUGH and (not is_whole_model or _leaves_out_backbone(unfilled)):
            raise HclError(
                f'{source}: fills {share:.0%} of {type(module).__name__}, and leaves {len(unfilled)} of its '
                f'{len(sizes)} tensors random, such as {listing(unfilled, 2)}. Give weights that were made for '
                "this network, check init_cfg's prefix, or choose the network with init --backbone NAME."
            )


def _leaves_out_backbone(unfilled: list[str]) -> bool:
    """A neck is often new, as the head is."""
    return any('neck' not in name.split('.')[:2] for name in unfilled)
