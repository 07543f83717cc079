"""Class names as vectors that an image and text model compares with photos."""

import hashlib
import re
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.encoders import clip
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.array_store import ArrayStore

_ANCESTORS = 2


def prompts_for(path: tuple[str, ...]) -> list[str]:
    """The texts whose mean embedding stands for a class, from the names on its path down the hierarchy."""
    name, *ancestors = (re.sub(r'[\s_-]+', ' ', step).strip() for step in reversed(path))
    if not ancestors:
        return [f'a photo of a {name}.']
    return [f'a photo of a {name}, a kind of {" ".join(ancestors[:_ANCESTORS])}.', f'a photo of {name} {ancestors[0]}.']


def embed_names(encoder: Encoder, space: LabelSpace) -> Tensor:
    """``(classes, width)``: times a photo's unit embedding, they give its logits. They are cached."""
    model = encoder.settings.backbone.architecture
    store = ArrayStore(f'{Path(model).name}-texts', {'model': Path(model).name, 'weights': encoder.settings.digest})
    prompts = [prompts_for(tuple(space.hierarchy.path(node))) for node in range(len(space.classes))]
    keys = {text: hashlib.sha256(ascii(text).encode()).hexdigest() for texts in prompts for text in texts}
    cached = store.keys()
    if missing := [text for text, key in keys.items() if key not in cached]:
        embeddings, scale = clip.embed_texts(model, missing)
        store.put({keys[text]: row.astype('<f4').tobytes() for text, row in zip(missing, (scale * embeddings).numpy())})
    vectors = dict(zip(keys, (np.frombuffer(row, '<f4') for row in store.get(list(keys.values())))))
    means = torch.from_numpy(np.stack([np.mean([vectors[text] for text in texts], 0) for texts in prompts]))
    return F.normalize(means) * float(np.linalg.norm(next(iter(vectors.values()))))
