"""The hook that makes sure that a model starts from the weights that it was given."""

from typing import Any

from mmengine.hooks import Hook
from torch import nn

from hcl_mm.engine.config import as_list, is_type
from hcl_mm.engine.runner import model_of
from hcl_mm.errors import HclError, listing
from hcl_mm.models.binding import find_head

_ENOUGH = 0.9  # of a network's values; a new first layer or a new norm is a usual change


class WeightsHook(Hook):
    """Stops training where pretrained weights or ``load_from`` leave most of the network random. MMEngine only warns.

    It watches the loading itself, as a network may rename or resize weights on the way in.
    """

    priority = 'HIGH'

    def __init__(self, model: nn.Module) -> None:
        self._filled: set[int] = set()

        def note(module: nn.Module, state: dict, prefix: str, *_: Any) -> None:
            for name, own in module.named_parameters(recurse=False):
                if getattr(state.get(prefix + name), 'shape', None) == own.shape:
                    self._filled.add(id(own))

        self._handles = [module.register_load_state_dict_pre_hook(note) for module in model.modules()]

    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        head = find_head(model)
        spared = self._filled | {id(own) for own in (head.parameters() if head is not None else ())}
        for handle in self._handles:
            handle.remove()
        given = [(runner._load_from, model)] if runner._load_from else []
        for module in () if given else model.modules():
            starts = [own for own in as_list(getattr(module, 'init_cfg', None)) if is_type(own, 'Pretrained')]
            given += [(own['checkpoint'], module) for own in starts]
        for source, module in given:
            sizes = {name: own.numel() for name, own in module.named_parameters()}
            random = [name for name, own in module.named_parameters() if id(own) not in spared]
            body = sum(own.numel() for own in module.parameters() if id(own) in self._filled)
            share = body / max(1, body + sum(sizes[name] for name in random))
            if random and share < _ENOUGH and (module is not model or _leaves_out_backbone(random)):
                raise HclError(
                    f'{source}: fills {share:.0%} of {type(module).__name__}, and leaves {len(random)} of its '
                    f'{len(sizes)} tensors random, such as {listing(random, 2)}. Give weights that were made for this '
                    "network, check init_cfg's prefix, or choose the network with init --backbone NAME."
                )


def _leaves_out_backbone(random: list[str]) -> bool:
    """A neck is often new, as the head is."""
    return any('neck' not in name.split('.')[:2] for name in random)
