"""MMPretrain's linear heads over :class:`hcl_mm.nn.SharingLinear`. Their checkpoints are the stock heads' own."""

from mmpretrain.models import LinearClsHead, MultiLabelLinearClsHead

from hcl_mm.errors import HclError
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.models.binding import Binding
from hcl_mm.models.loss import build_module
from hcl_mm.nn import SharingLinear
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData


class _Sharing:
    """What the two heads have in common."""

    STOCK: type

    def share(self, classes: int, channels: int, nodes: int | None, hierarchy: HierarchyLike | None) -> None:
        if not isinstance(nodes, int):
            raise HclError('Only hcl-mm train and test fill in num_nodes. Give it: the classes and their ancestors.')
        self.fc = SharingLinear(channels, (classes, nodes))
        self.hierarchy = hierarchy

    def bind(self, binding: Binding) -> Binding:
        """Learn the hierarchy. Scoring needs none, as a checkpoint holds the sums."""
        if binding.trained_head is None and self.fc.space is None:
            if binding.hierarchy is None:
                raise HclError(f"{type(self).__name__} has no hierarchy. Give it hierarchy='taxonomy.csv'.")
            self.fc.place(binding.space)
        return binding

    def inference_options(self) -> ConfigData:
        """It predicts as the stock head."""
        return {'type': self.STOCK.__name__, 'num_nodes': None}


@MODELS.register_module()
class SharingClsHead(_Sharing, LinearClsHead):
    """A ``LinearClsHead`` in which a class's weights are the sum of those on its path.

    Args:
        num_classes: The number of outputs.
        in_channels: The width of the features.
        num_nodes: The classes and their ancestors. ``hcl-mm train`` and ``test`` count them.
        loss: Cross entropy by default.
        hierarchy: The taxonomy, unless the data set or the loss has it.
        topk: The k of the top-k accuracies that ``cal_acc`` reports.
        cal_acc: Also report the accuracy on each training batch.
        init_cfg: MMEngine's config for initialising the weights.
    """

    STOCK = LinearClsHead

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        num_nodes: int | None = None,
        loss: ConfigData | None = None,
        hierarchy: HierarchyLike | None = None,
        topk: int | tuple[int, ...] = (1,),
        cal_acc: bool = False,
        init_cfg: ConfigData | None = None,
    ) -> None:
        loss_module = build_module(loss or dict(type='CrossEntropyLoss'))
        super().__init__(num_classes, in_channels, init_cfg, loss=loss_module, topk=topk, cal_acc=cal_acc)
        self.share(num_classes, in_channels, num_nodes, hierarchy)


@MODELS.register_module()
class SharingMultiLabelClsHead(_Sharing, MultiLabelLinearClsHead):
    """A ``MultiLabelLinearClsHead`` in which a class's weights are the sum of those on its path.

    Args:
        num_classes: The number of outputs.
        in_channels: The width of the features.
        num_nodes: The classes and their ancestors. ``hcl-mm train`` and ``test`` count them.
        loss: BCE by default.
        hierarchy: The taxonomy, unless the data set or the loss has it.
        thr: The score from which a class is predicted.
        topk: Predict this many classes, if ``thr`` is not given.
        init_cfg: MMEngine's config for initialising the weights.
    """

    STOCK = MultiLabelLinearClsHead

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        num_nodes: int | None = None,
        loss: ConfigData | None = None,
        hierarchy: HierarchyLike | None = None,
        thr: float | None = None,
        topk: int | None = None,
        init_cfg: ConfigData | None = None,
    ) -> None:
        loss_module = build_module(loss or dict(type='hcl_mm.BCELoss'))
        super().__init__(num_classes, in_channels, loss_module, thr, topk, init_cfg)
        self.share(num_classes, in_channels, num_nodes, hierarchy)
