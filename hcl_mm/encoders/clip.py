"""Image and text models, through open_clip."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.io.text import read_json
from hcl_mm.io.weights import check_fit, hub_file, read_weights
from hcl_mm.type_aliases import JsonObject

# open_clip's defaults, for a config that states none.
MEAN = (0.48145466, 0.4578275, 0.40821073)
STD = (0.26862954, 0.26130258, 0.27577711)
_WEIGHTS_FILES = ('open_clip_model.safetensors', 'open_clip_pytorch_model.bin')
_BATCH_SIZE = 32


def read_config(name: str) -> JsonObject:
    """A model's ``open_clip_config.json``. ``name`` is its repository on huggingface.co, or a folder."""
    return read_json(_model_file(name, 'open_clip_config.json'))


def weights_of(name: str) -> str:
    """The local file with a model's weights, which is downloaded if need be."""
    try:
        return str(_model_file(name, _WEIGHTS_FILES[0]))
    except HclError:
        return str(_model_file(name, _WEIGHTS_FILES[1]))


def build_image_tower(config: JsonObject) -> nn.Module:
    """The untrained image half, with its pooling and projection, from open_clip's ``model_cfg``."""
    import timm

    vision = dict(config['vision_cfg'], timm_model_pretrained=False)
    if vision.get('timm_model_name') and not timm.is_model(vision['timm_model_name']):
        raise HclError(f'timm has no model {vision["timm_model_name"]!r}. Upgrade timm.')
    return import_open_clip().model._build_vision_tower(config['embed_dim'], vision, config.get('quick_gelu', False))


@torch.no_grad()
def embed_texts(name: str, texts: Sequence[str]) -> tuple[Tensor, float]:
    """Texts as ``(N, D)`` unit vectors, and the factor that turns their cosine with an image into a logit."""
    config = read_config(name)['model_cfg']
    weights = weights_of(name)
    state = read_weights(weights)
    with torch.random.fork_rng(devices=[]):
        tower = import_open_clip().model._build_text_tower(
            config['embed_dim'], config['text_cfg'], config.get('quick_gelu', False)
        )
    text_state = {key.removeprefix('text.'): value for key, value in state.items() if not key.startswith('visual.')}
    check_fit(tower, text_state, weights)
    tower.load_state_dict(text_state, strict=False)
    tower.eval()
    tokens = _tokenize(name, config['text_cfg'], texts)
    embeddings = torch.cat([tower(batch) for batch in tokens.split(_BATCH_SIZE)])
    return F.normalize(embeddings), float(state['logit_scale'].exp())


def _tokenize(name: str, config: JsonObject, texts: Sequence[str]) -> Tensor:
    """open_clip would import transformers for this, beside which MMPretrain may fail to import."""
    open_clip = import_open_clip()
    length = config.get('context_length', 77)
    if not config.get('hf_tokenizer_name'):
        return open_clip.tokenize(list(texts), length)
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(str(_model_file(name, 'tokenizer.json')))
    pad_token = read_json(_model_file(name, 'tokenizer_config.json'))['pad_token']
    pad_id = tokenizer.compile().encode(pad_token, add_special_tokens=False).ids[0]
    tokenizer.truncation = Truncation(length)
    tokenizer.padding = Padding(length=length, pad_id=pad_id, pad_token=pad_token)
    compiled = tokenizer.compile()
    clean = open_clip.tokenizer.get_clean_fn(config.get('tokenizer_kwargs', {}).get('clean', 'whitespace'))
    return torch.tensor([compiled.encode(clean(text)).ids for text in texts])


def _model_file(name: str, file: str) -> Path:
    if not Path(name).is_dir():
        return hub_file(name, file)
    if not Path(name, file).is_file():
        raise HclError(f'{name}: has no {file}. Give the folder of an open_clip model.')
    return Path(name, file).absolute()


def import_open_clip() -> Any:
    """The library, or an error that names its extra."""
    try:
        return import_module('open_clip')
    except ModuleNotFoundError:
        raise HclError('An image and text model needs open_clip. Run: pip install "hcl-mm[clip]"') from None
