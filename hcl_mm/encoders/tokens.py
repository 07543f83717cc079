"""Whether a fine-tune can train on the cached tokens of the frozen blocks."""

import shutil

from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.towers import TransformerTower
from hcl_mm.io.paths import data_root

MOST_TOKEN_BYTES = 16 << 30


def uses_tokens(encoder: Encoder, samples: int) -> bool:
    """True for a vision transformer on a CPU, if its tokens take at most 16 GB and half of the free disk.

    Args:
        encoder: On the device that it is to train on.
        samples: The number of images or clips.
    """
    if not isinstance(encoder.tower, TransformerTower) or encoder.mean.device.type != 'cpu':
        return False
    network = encoder.tower.network
    size = 2 * samples * encoder.views * (network.patch_embed.num_patches + 1) * network.embed_dim
    folder = next(path for path in (data_root().absolute(), *data_root().absolute().parents) if path.exists())
    return size <= min(MOST_TOKEN_BYTES, shutil.disk_usage(folder).free // 2)
