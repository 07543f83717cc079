"""The registry of the kinds of head. A new kind is a file with one subclass of :class:`Family`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from torch import Tensor

from hcl_mm.functional.balance import log_prior
from hcl_mm.heads.data import ColumnRun, TrainingData
from hcl_mm.heads.head import Linear
from hcl_mm.heads.layers import StoredLayer

if TYPE_CHECKING:
    from hcl_mm.heads.fitter import HeadFitter

Layer = Linear | StoredLayer  # from scaled features to logits
KINDS: dict[str, type['Family']] = {}
_Kind = TypeVar('_Kind', bound=type['Family'])


@dataclass(frozen=True)
class Family(ABC):
    """Heads of one kind that differ only in a setting. It holds no data, so it can be fitted on any.

    Attributes:
        columns: The features that it uses.
        settings: The values that are tried.
        stage: Kinds are tried in this order, so that a later one can build on the best of the earlier ones.
        prior_strength: 1 if its logits hold the classes' shares of the training data, and 0 if they do not.
    """

    columns: ColumnRun
    settings: tuple[Hashable, ...]
    stage: ClassVar[int] = 0
    prior_strength: ClassVar[float] = 0.0

    @classmethod
    def offered(cls, data: TrainingData, ranking: Sequence['Choice']) -> Sequence['Family']:
        """The families of this kind that suit some data, given the heads of the earlier stages from the best down."""
        return []

    @abstractmethod
    def fit(self, fitter: 'HeadFitter', settings: Sequence[Any]) -> Sequence[Layer]:
        """A layer for each of some of its settings, from the fitter's rows."""

    @abstractmethod
    def describe(self, setting: Any) -> str:
        """One of its heads, for people."""

    @property
    def name_weight(self) -> float:
        """How much of the class names' logits is added to its own."""
        return 0.0

    @property
    def uses_unlabelled(self) -> bool:
        """Whether it learns from samples without a label too."""
        return False

    @property
    def is_default(self) -> bool:
        """Whether it wins a close call against a head that needs a clear lead, and in bursts against any head."""
        return False

    @property
    def needs_clear_lead(self) -> bool:
        """Whether it is chosen over the default only where it is clearly better."""
        return False


@dataclass(frozen=True)
class Choice:
    """A head of a family, and how its logits are adjusted.

    Attributes:
        family: The kind of head.
        setting: One of the family's.
        temperature: Divides its logits.
        prior_strength: How much the classes' shares of the training data count, from 0 to 1.
    """

    family: Family
    setting: Hashable
    temperature: float = 1.0
    prior_strength: float = 0.0

    @property
    def name(self) -> str:
        """For people."""
        return self.family.describe(self.setting)

    def prior_shift(self, counts: Tensor) -> Tensor:
        """What is added to the logits after the temperature, given the training samples of each class."""
        return (self.prior_strength - self.family.prior_strength / self.temperature) * log_prior(counts)


def register_kind(name: str) -> Callable[[_Kind], _Kind]:
    """A class decorator that makes the search offer a kind of head."""

    def register(kind: _Kind) -> _Kind:
        KINDS[name] = kind
        return kind

    return register


def kinds_by_stage() -> list[list[type[Family]]]:
    """The registered kinds, in the order in which they are tried."""
    stages = sorted({kind.stage for kind in KINDS.values()})
    return [[KINDS[name] for name in sorted(KINDS) if KINDS[name].stage == stage] for stage in stages]
