"""A pretrained backbone by name."""

from mmengine.model import BaseModule
from torch import Tensor

from hcl_mm.encoders.backbones import Backbone, load_pretrained
from hcl_mm.registry import MODELS


@MODELS.register_module()
class NamedBackbone(BaseModule):
    """Any of timm's networks, or DINOv2. It gives one vector an image, so it needs no neck.

    Args:
        name: Such as ``resnet18.a1_in1k`` or ``facebook/dinov2-small``.
        size: The side of the images.
        pretrained: True starts from the name's own weights; or give ``hf://owner/model`` or a file.
    """

    def __init__(self, name: str, size: int = 224, pretrained: bool | str = False) -> None:
        super().__init__()
        backbone = Backbone.named(name)
        self.network = backbone.build(size)
        self.weights = backbone.weights if pretrained is True else pretrained

    def init_weights(self) -> None:
        """Load the pretrained weights."""
        if self.weights and not self._is_init:
            load_pretrained(self.network, str(self.weights))
        self._is_init: bool = True

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Encode a batch of images.

        Args:
            images: ``(N, 3, H, W)``, normalised.

        Returns:
            A tuple of one ``(N, D)`` tensor.
        """
        return (self.network(images),)
