"""Pretrained weights and checkpoints, read without running code."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, is_full_disk, listing
from hcl_mm.io.paths import existing_file

SCHEMES = ('hf://', 'safetensors://')


def weights_file(name: str) -> Path:
    """The local file of some weights, which is downloaded if need be.

    Args:
        name: ``hf://owner/model`` or ``hf://owner/model/file`` on huggingface.co, ``safetensors://path``, or a path.
    """
    if not name.startswith('hf://'):
        return existing_file(name.removeprefix('safetensors://'))
    parts = name.removeprefix('hf://').split('/', 2)
    return hub_file('/'.join(parts[:2]), parts[2] if len(parts) == 3 else 'model.safetensors')


def read_weights(name: str) -> dict[str, Any]:
    """The state dict in a :func:`weights_file`."""
    import safetensors.torch

    path = weights_file(name)
    if not name.startswith('safetensors://') and path.suffix != '.safetensors':
        checkpoint = read_checkpoint(path)
        return checkpoint.get('state_dict', checkpoint)
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise HclError(f'{path}: is not a whole safetensors file ({error}). Download it again.') from None


def read_checkpoint(path: str | Path, map_location: Any = 'cpu') -> dict[str, Any]:
    """``torch.load`` under the ``weights_only`` guard, which is never switched off."""
    import torch

    path = existing_file(path)
    try:
        checkpoint = torch.load(path, map_location=map_location, weights_only=True)
    except HclError as error:
        raise HclError(f'{path}: {error}') from None
    except Exception as error:  # a damaged file fails in many ways
        needs = re.search(r'GLOBAL (\S+)', str(error))
        if isinstance(error, pickle.UnpicklingError) and needs and zipfile.is_zipfile(path):
            hint = 'If you trust the file, load it yourself and save its state_dict alone.'
            raise HclError(f'{path}: holds the Python object {needs[1]}, which could run code. {hint}') from None
        raise HclError(f'{path}: is damaged, or is not a checkpoint. Copy it again, or use an earlier one.') from None
    if not isinstance(checkpoint, dict):
        raise HclError(f'{path}: is not a checkpoint. Give a .pth file that training wrote.')
    return checkpoint


def check_fit(network: Any, state: Mapping[str, Any], source: str) -> None:
    """Refuse weights that would leave a part of the network random, and say how much of it they fill."""
    wanted = {name: value for name, value in network.state_dict().items() if not name.endswith('num_batches_tracked')}
    if wrong := [name for name, value in wanted.items() if getattr(state.get(name), 'shape', None) != value.shape]:
        share = 1 - sum(wanted[name].numel() for name in wrong) / sum(value.numel() for value in wanted.values())
        raise HclError(
            f'{source}: fills {len(wanted) - len(wrong)} of the {len(wanted)} tensors of {type(network).__name__} '
            f'({share:.0%} of its values), and lacks {listing(wrong, 3)} in the right size. Give weights that were '
            'made for this network, or choose the network with init --backbone NAME.'
        )


def hub_file(repository: str, file: str) -> Path:
    """A file from huggingface.co. One that was fetched before is used with no connection."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except Exception as error:  # the hub's errors share no base class
        if is_full_disk(error):
            raise
        hint = f'Check the name and the connection, or fetch {file} elsewhere and give safetensors://PATH.'
        problem = f'could not be downloaded from huggingface.co ({type(error).__name__})'
        raise HclError(f'hf://{repository}: {problem}. {hint}') from None
