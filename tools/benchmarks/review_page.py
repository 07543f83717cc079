"""The size and the speed of a review page with 5,000 photos, from a folder of class folders.

The times are those of the page's main thread in Chromium, in processor seconds.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from hcl_mm.hierarchy import Hierarchy
from hcl_mm.reports.labelling import MOST_PAGE_PHOTOS, Queue, Task, write_labelling_page


def write(folder: Path, out: Path) -> None:
    """Each photo's folder stands in for a model's answer."""
    files = sorted(folder.glob('**/*.jpg'))[:MOST_PAGE_PHOTOS]
    tree = Hierarchy.flat(sorted({file.parent.name for file in files}))
    tasks = [Task(str(file.absolute()), '', guesses=[(tree.index(file.parent.name), 0.9)]) for file in files]
    start = time.process_time()
    write_labelling_page(out, Queue(tasks, tree, tree.names, False, 'answers'), 'Benchmark')
    print(f'write {len(tasks):,} photos: {time.process_time() - start:.1f} s, {out.stat().st_size / 1e6:.0f} MB')


def browse(page: Page, out: Path) -> None:
    """Open the page, and confirm ten screens."""
    devtools = page.context.new_cdp_session(page)
    devtools.send('Performance.enable', {'timeDomain': 'threadTicks'})

    def busy() -> float:
        metrics = devtools.send('Performance.getMetrics')['metrics']
        return next(metric['value'] for metric in metrics if metric['name'] == 'TaskDuration')

    def measure(name: str, action: Callable[[], object], times: int) -> None:
        start = busy()
        for _ in range(times):
            action()
            page.wait_for_timeout(600)
        print(f'{name}: {(busy() - start) / times:.3f} s')

    measure('open', lambda: page.goto(out.as_uri(), timeout=0), 1)
    measure('confirm a screen', lambda: page.keyboard.press('Enter'), 10)
    print(page.text_content('#only-done'))
    measure('undo', lambda: page.keyboard.press('Control+z'), 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        out = Path(scratch, 'review.html')
        write(parser.parse_args().folder, out)
        browser = driver.chromium.launch(executable_path=shutil.which('chromium'), args=['--disable-gpu'])
        browse(browser.new_context(offline=True, viewport={'width': 1440, 'height': 900}).new_page(), out)


if __name__ == '__main__':
    main()
