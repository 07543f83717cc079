"""Try one small member of each of timm's families as a backbone for small photos, and list those that are refused.

The networks run on PyTorch's meta device, which works out shapes alone, so nothing is downloaded or computed.
"""

import re
import sys
from unittest import mock

import timm
import torch

from hcl_mm.encoders import backbones
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import Encoder, EncoderSettings
from hcl_mm.encoders.resizing import Resize
from hcl_mm.errors import HclError

SMALL = re.compile(r'atto|femto|pico|nano|tiny|xxs|_xs|small|_t\b|_s\b|b0|18|26|050|_s12')
PHOTO_SIDE = 64


def small_member(family: str) -> str | None:
    """A name with pretrained weights."""
    names = timm.list_models(module=family, pretrained=True)
    return next(filter(SMALL.search, names), names[0] if names else None)


def try_backbone(name: str) -> str:
    """Load weights of its own size at the size that ``fit`` would choose, and embed two pictures."""
    backbone = Backbone.named(name)
    size = backbone.size_for(PHOTO_SIDE)
    encoder = Encoder(EncoderSettings(backbone, Resize(size), 'random', depths=True))
    with mock.patch.object(backbones, 'read_weights', lambda _: backbone.build(backbone.size, True).state_dict()):
        backbones.load_pretrained(encoder.tower.network, name)
    with torch.no_grad():
        features = encoder(torch.zeros(2, 1, size, size, 3, dtype=torch.uint8))
    assert features.shape == (2, sum(encoder.widths))
    return f'works at {size} px, with features of {encoder.widths}'


def main() -> None:
    names = sys.argv[1:] or list(filter(None, map(small_member, timm.list_modules())))
    failures = 0
    for name in names:
        try:
            try:
                with torch.device('meta'):
                    outcome = try_backbone(name)
            except Exception:  # some networks read their tensors' values
                outcome = try_backbone(name)
        except HclError as error:
            outcome = f'is refused: {error}'
        except Exception as error:
            outcome = f'FAILS: {error!r:.200}'
            failures += 1
        print(name, outcome, flush=True)
    sys.exit(failures > 0)


if __name__ == '__main__':
    main()
