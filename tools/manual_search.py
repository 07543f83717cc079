"""An MkDocs hook that saves the search index as a script, which docs/search/main.js can load without a server."""

from pathlib import Path
from typing import Any


def on_post_build(config: Any) -> None:
    """It runs after the search plugin has written the index."""
    index = Path(config.site_dir, 'search/search_index.json')
    index.with_suffix('.js').write_text(f'globalThis.searchIndex = {index.read_text("utf-8")};\n', 'utf-8')
