"""Recognising ImageNet's classes by name."""

from collections.abc import Sequence

from hcl_mm.hierarchy.hierarchy import Hierarchy

_CLASSES = 1000


def as_imagenet_ids(names: Sequence[str]) -> tuple[str, ...] | None:
    """The WordNet ids, if these are ImageNet-1k's class names in their usual order.

    Args:
        names: A data set's class names.
    """
    if len(names) != _CLASSES or not names[0].startswith('tench'):
        return None
    from timm.data import ImageNetInfo

    info = ImageNetInfo('imagenet-1k')
    first_words = [info.index_to_description(index).split(',')[0].casefold() for index in range(_CLASSES)]
    # Lists differ in a few spellings, but one in another order would agree almost nowhere.
    agreed = sum(name.split(',')[0].casefold() == word for name, word in zip(names, first_words))
    return tuple(info.label_names()) if agreed >= 0.99 * _CLASSES else None


def unique_imagenet_names(names: Sequence[str], hierarchy: Hierarchy | None) -> tuple[str, ...]:
    """ImageNet's names become ids, unless the hierarchy uses the names. So its two cranes stay apart.

    Args:
        names: A data set's class names. Any but ImageNet's stay as they are.
        hierarchy: The hierarchy that they will be matched to, if there is one.
    """
    ids = as_imagenet_ids(names)
    if ids and (hierarchy is None or hierarchy.has(ids[0])):
        return ids
    return tuple(names)
