"""The test accuracy of each preset of fit, and of the two papers' methods inside the standard one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

from common import PHOTO_SETS, arguments, classifier_for, kept, print_table, splits_of, spread

from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.embedder import Embedder, embed
from hcl_mm.samples import Item

METHODS: dict[str, dict[str, Any]] = {
    'fast': dict(preset='fast'),
    'standard': dict(preset='standard'),
    'best': dict(preset='best'),
    'hcl': dict(hcl=True),
    'difficulty': dict(difficulty=True),
}
TIMED_ITEMS = 128


@contextmanager
def cached_items() -> Iterator[dict[Path, tuple[EncoderCache, dict[str, Item]]]]:
    """Gives each cache that the block reads, with the items that an earlier run had left in it."""
    caches: dict[Path, tuple[EncoderCache, dict[str, Item]]] = {}
    asked: set[tuple[Path, str]] = set()
    fill = EncoderCache.fill_keyed

    def watched(cache: EncoderCache, items: dict[str, Item], *arguments: Any, **keywords: Any) -> None:
        missing = cache.missing(list(items.values()))
        earlier = {key: item for key, item in items.items() if key not in missing and (cache.path, key) not in asked}
        caches.setdefault(cache.path, (cache, {}))[1].update(earlier)
        asked.update((cache.path, key) for key in items)
        fill(cache, items, *arguments, **keywords)

    with mock.patch.object(EncoderCache, 'fill_keyed', watched):
        yield caches


def embedding_seconds(encoder: Embedder, items: list[Item]) -> float:
    """The processor time that embedding the items would take, from timing some of them."""
    some = items[:: max(1, len(items) // TIMED_ITEMS)]
    list(embed(encoder, some[:1]))
    start = time.process_time()
    list(embed(encoder, some))
    return (time.process_time() - start) * len(items) / max(1, len(some))


def run(name: str, method: str, seed: int) -> dict[str, Any]:
    """One fit's result, with its processor time. That includes the time of embedding what it found cached."""
    start = time.process_time()
    with cached_items() as caches:
        classifier = classifier_for(name, seed=seed, **METHODS[method]).fit(**splits_of(name))
    seconds = time.process_time() - start
    saved = sum(embedding_seconds(cache.encoder, list(items.values())) for cache, items in caches.values())
    return asdict(classifier.result_) | {'processor_seconds': seconds + saved, 'saved_seconds': saved}


def result_of(folder: Path, name: str, method: str, seed: int) -> dict[str, Any]:
    """:func:`run`, once."""
    return kept(folder, f'preset-{name}-{method}-{seed}', lambda: run(name, method, seed))


def main() -> None:
    parser = arguments(__doc__, 3, [*PHOTO_SETS, 'corel5k'])
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=['fast', 'standard'])
    args = parser.parse_args()
    rows = []
    for name in args.sets:
        metric = 'ranking/map' if name == 'corel5k' else 'class/top1'
        for method in args.methods:
            results = [result_of(args.folder, name, method, seed) for seed in range(args.seeds)]
            scores = [
                spread(result[split][metric] for result in results) for split in ('baseline', 'validation', 'test')
            ]
            tuned = sum('fine-tuned' in result['method'] for result in results)
            seconds = spread((result['processor_seconds'] for result in results), 0)
            rows.append([name, method, *scores, f'{tuned} of {len(results)}', seconds])
    print_table(['Data', 'Method', 'Plain head, held out', 'Held out', 'Test', 'Fine-tune kept', 'Seconds'], rows)


if __name__ == '__main__':
    main()
