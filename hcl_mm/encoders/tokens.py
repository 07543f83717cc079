"""Whether a fine-tune can train on the cached tokens of the frozen blocks."""

import math
import shutil

from hcl_mm.device import with_float64
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.towers import TransformerTower
from hcl_mm.io.paths import data_root

MOST_TOKEN_BYTES = 16 << 30


def uses_tokens(encoder: Encoder, samples: int) -> bool:
    """True for a vision transformer that trains on a CPU, if its tokens take at most 16 GB and half the free disk."""
    if not isinstance(encoder.tower, TransformerTower) or with_float64(encoder.device).type != 'cpu':
        return False
    size = 2 * samples * encoder.views * math.prod(encoder.tower.token_shape)
    folder = next(path for path in (data_root().absolute(), *data_root().absolute().parents) if path.exists())
    return size <= min(MOST_TOKEN_BYTES, shutil.disk_usage(folder).free // 2)
