"""The review page in a browser. What is checked is the table that a person downloads."""

import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.boxes import Box
from hcl_mm.reports.labelling import Queue, Task
from hcl_mm.reports.review import write_labelling_page
from hcl_mm.samples.item import Item

GALA, FUJI, PEAR, JUICE = 'Fruit/Apple/Gala', 'Fruit/Apple/Fuji', 'Fruit/Pear', 'Juice/Apple'
TREE = Hierarchy.from_paths([GALA, FUJI, PEAR, JUICE])
HOSTILE = '=</script><img src=x onerror="document.title=1">, "x"'
# The page's clock, which only a test moves.
CLOCK = 'let now = 0; performance.now = () => now; globalThis.look = () => now += 1000;'


@pytest.fixture(scope='module')
def tab():
    if not (browser := shutil.which('chromium') or shutil.which('google-chrome')):
        (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)('needs chromium on the PATH')
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        context = driver.chromium.launch(executable_path=browser, args=['--disable-gpu']).new_context(offline=True)
        context.set_default_timeout(20_000)
        context.add_init_script(CLOCK)
        yield context.new_page()


class Person:
    """Looks at the page for a second before each action."""

    def __init__(self, tab, folder):
        self.tab = tab
        self.path = folder / 'review.html'

    def open(self, tasks, purpose='label', tree=TREE, is_tags=False, size=(1440, 900)):
        write_labelling_page(self.path, Queue(tasks, tree, tree.names if tree else (), is_tags, purpose), 'Review')
        self.tab.set_viewport_size(dict(width=size[0], height=size[1]))
        self.tab.goto(self.path.as_uri())

    def look(self):
        self.tab.evaluate('new Promise(done => requestAnimationFrame(() => setTimeout(done, 5))).then(look)')

    def press(self, *keys):
        for key in keys:
            self.look()
            self.tab.keyboard.press(key)

    def type(self, text):
        self.tab.fill('#search', text)

    def click(self, selector, position=0, **options):
        self.look()
        self.tab.locator(selector).nth(position).click(force=True, **options)

    def texts(self, selector):
        return self.tab.locator(selector).all_text_contents()

    def tiles(self):
        return self.tab.eval_on_selector_all('.tile', 'tiles => tiles.map(tile => tile.task.number)')

    def table(self):
        if self.tab.is_disabled('#download'):
            return []
        with self.tab.expect_download() as event:
            self.click('#download')
        return list(csv.DictReader(io.StringIO(event.value.path().read_text('utf-8'))))

    def labels(self):
        return {int(row['input']): 'unusable' if row['unusable'] else row['label'] for row in self.table()}


@pytest.fixture
def person(tab, tmp_path):
    errors = []

    def on_error(error):
        errors.append(error)

    tab.on('pageerror', on_error)
    yield Person(tab, tmp_path)
    tab.evaluate('localStorage.clear()')
    tab.remove_listener('pageerror', on_error)
    assert not errors


def task(number, *guesses, score=0.9, labels=(), **fields):
    scored = [(TREE.index(name), score / (rank + 1)) for rank, name in enumerate(guesses)]
    picture = Item(Image.new('RGB', (8, 8), (number % 256, 90, 90)))
    return Task(picture, 'a reason', TREE.indices(labels), scored, name=str(number), **fields)


def test_48_photos_with_3_strays_take_4_actions_and_only_what_was_confirmed_is_downloaded(person):
    tasks = [task(number, GALA, score=1 - number / 100) for number in range(48)]
    person.open([*tasks, task(48, PEAR), task(49, PEAR)], 'answers')
    for stray in (7, 20, 47):
        person.click('.strike', stray)
    person.press('Enter')
    assert person.labels() == {number: GALA for number in range(48) if number not in (7, 20, 47)}
    assert person.texts('#statuses button') == ['45 done', '0 skipped', '3 struck out', '2 left', '50 in all']

    person.press('Space')
    assert person.texts('#subject') == ['Struck out'] and person.tiles() == [7, 20, 47]
    person.type('fuji')
    person.press('Enter')
    assert len(person.labels()) == 45 and 'Select photos' in person.texts('#message')[0]
    person.click('.pick', 0)
    person.click('.pick', 1, modifiers=['Shift'])
    person.type('fuji')
    person.press('Enter')
    person.click('.pick', 2)
    person.press('!')
    assert [person.labels()[number] for number in (7, 20, 47)] == [FUJI, FUJI, 'unusable']
    person.click('#only-skipped')
    assert person.tiles() == [48, 49]


def test_the_grid_is_grouped_by_answer_surest_first_with_visits_together(person):
    scores = [0.5, 0.9, 0.6, 0.95, 0.7]
    tasks = [task(n, PEAR, score=score, visit='v' if n in (0, 3) else None) for n, score in enumerate(scores)]
    tasks += [task(5, GALA, answer=[]), task(6, GALA, cluster=1)]
    tasks += [task(n, FUJI, score=1 - n / 100, visit='w' if n > 52 else None) for n in range(7, 57)]
    person.open(tasks, 'answers')
    screens = []
    for _ in range(5):
        screens.append((person.texts('#subject')[0], person.tiles()))
        person.press('ArrowRight')
    assert screens == [
        ('Unfamiliar and alike, group 1', [6]),
        ('Fuji', list(range(7, 53))),
        ('Fuji', [53, 54, 55, 56]),
        ('Pear', [0, 3, 1, 4, 2]),
        ('No answer', [5]),
    ]
    person.press('Enter')
    person.click('#show-overview')
    person.click('#groups button:has-text("Pear")')
    person.click('.visit')
    person.type('gala')
    person.press('Enter')
    person.click('.strike', 2)
    person.press('Control+a', 'Enter')
    assert person.labels() == {0: GALA, 3: GALA, 4: PEAR, 2: PEAR}
    for link, tiles in (('photo=4,1', [1, 4]), ('class=Fruit%2FApple', list(range(7, 53)))):
        person.tab.goto(f'{person.path.as_uri()}#{link}')
        person.look()
        assert person.tiles() == tiles


def test_every_action_is_undone_in_turn_also_after_a_reload(person):
    person.open([task(number, GALA if number < 4 else PEAR) for number in range(6)], 'answers')
    actions = [
        lambda: person.click('.strike', 0),
        lambda: (person.click('.pick', 1), person.press('!')),
        lambda: (person.click('.pick', 2), person.type('fuji'), person.press('Enter')),
        lambda: (person.click('.pick', 2), person.press('Delete')),
        lambda: person.press('Enter'),
        lambda: person.press('Space'),
    ]
    states = []
    for action in actions:
        states.append([person.texts(part) for part in ('#statuses button', '#subject', '.caption')])
        action()
    person.tab.reload()
    assert person.labels() == {1: 'unusable', 2: GALA, 3: GALA} and person.tiles() == [0]
    for state in reversed(states):
        person.press('Control+z')
        assert [person.texts(part) for part in ('#statuses button', '#subject', '.caption')] == state
    assert not person.labels() and person.tab.is_disabled('#undo')


def test_other_photos_with_the_same_names_inherit_no_labels(person):
    person.open([task(0, GALA)])
    person.press('Enter')
    person.open([task(1, GALA)._replace(name='0')])
    assert not person.labels()


def test_enter_keeps_a_label_and_a_held_key_or_a_double_press_labels_one_photo(person):
    person.open([task(number, GALA, PEAR) for number in range(9)])
    person.press('2', 'ArrowLeft', 'Enter')
    assert person.labels() == {0: PEAR} and person.texts('#file') == ['1']
    for key in ('Enter', '2'):
        for _ in range(3):
            person.look()
            person.tab.keyboard.down(key)
        person.tab.keyboard.up(key)
    person.press('Enter')
    person.tab.keyboard.press('Enter')
    assert person.labels() == {0: PEAR, 1: GALA, 2: PEAR, 3: GALA}
    person.tab.locator('#confirm').hover(force=True)
    for count in (1, 2):  # a slow double click
        person.look()
        person.tab.mouse.down(click_count=count)
        person.tab.mouse.up(click_count=count)
    assert sorted(person.labels()) == [0, 1, 2, 3, 4]


def test_a_typo_offers_the_nearest_names_and_a_new_class_needs_its_parent(person):
    person.open([task(number) for number in range(6)])
    person.type('Fjui')
    person.press('Enter', 'Enter')
    assert person.texts('#matches b') == ['Fuji', 'Fruit', 'New class “Fjui”…'] and not person.labels()
    person.type('apple')
    person.press('Enter')
    assert 'Several classes' in person.texts('#matches')[0] and not person.labels()
    for path in ('Fruit/Apple', 'juice > apple'):
        person.type(path)
        person.press('Enter')
    person.type('Braeburn')
    person.press('ArrowUp', 'Enter', 'Enter')
    assert person.tab.is_visible('#new-class')
    person.tab.select_option('#new-parent', label='Fruit › Apple')
    person.click('#create')
    person.type('brae')
    person.press('Enter')
    person.type('Pear/Bosc')
    person.press('ArrowUp', 'Enter', 'Enter')
    person.type('pear')
    person.click('#matches button:has-text("New class")')
    person.tab.select_option('#new-parent', '/')
    person.click('#create')
    person.click('#cancel')
    names = ['Fruit/Apple', JUICE, 'Fruit/Apple/Braeburn', 'Fruit/Apple/Braeburn', 'Fruit/Pear/Bosc']
    assert person.labels() == dict(enumerate(names))


def test_a_digit_is_part_of_a_name_where_classes_start_with_one(person):
    person.open([task(number)._replace(guesses=[(1, 0.9)]) for number in (0, 1)], tree=Hierarchy.flat(['1', '7']))
    person.press('1', 'Enter', 'Alt+Digit1')
    assert person.labels() == {0: '1', 1: '7'}


def test_a_suspect_is_kept_changed_or_dropped_and_enter_does_none_of_them(person):
    person.open([task(number, GALA, labels=[PEAR]) for number in range(5)], 'suspects')
    person.press('Enter')
    assert not person.labels() and person.texts('.sides b') == ['Fruit › Pear', 'Fruit › Apple › Gala']
    label, answer, *verdicts = (part.bounding_box() for part in person.tab.locator('.sides > div, .equals > *').all())
    assert label['y'] == answer['y'] and len({(box['y'], round(box['width'])) for box in verdicts}) == 1
    keep, change, drop = person.texts('.equals small')
    assert 'Pear' in keep and 'Gala' in change and 'leaves it out' in drop
    person.press('1', '2', '3')
    person.click('#switch-view')
    person.press('Enter', '1')
    assert person.labels() == {0: PEAR, 1: GALA, 2: 'unusable', 3: PEAR, 4: PEAR}


def test_a_sample_speaks_of_count_and_no_guess_and_keeps_every_row_in_order(person):
    person.open([task(number, columns={'draw': number + 1}) for number in (2, 0, 1)], 'sample')
    assert 'count --checked' in person.texts('#help')[0] and 'hcl-mm fit' not in person.texts('#help')[0]
    assert not {'1', 'Enter'} & set(person.texts('kbd')) and not person.tab.is_visible('#switch-view')
    person.press('Space', 'p', 'e', 'Enter')
    rows = [(row['input'], row['label'], row['draw']) for row in person.table()]
    assert rows == [('2', '', '3'), ('0', PEAR, '1'), ('1', '', '2')]


def test_a_visit_of_a_sample_is_labelled_together_and_the_order_goes_on(person):
    person.open([task(number, visit=visit) for number, visit in enumerate('aabb')], 'sample')
    for name, following in (('pear', '2'), ('gala', '3')):
        person.click('#relatives')
        person.type(name)
        person.press('Enter')
        assert person.texts('#file') == [following]
    assert person.labels() == {0: PEAR, 1: PEAR, 2: GALA, 3: GALA}


def test_tags_are_confirmed_as_shown_or_changed_one_at_a_time(person):
    person.open([task(0, GALA, PEAR, score=1), task(1, GALA, PEAR), task(2, GALA, score=0.1), task(3)], is_tags=True)
    person.press('Enter', '2', '1', 'Enter', 'Enter')
    assert person.labels() == {0: f'{GALA}|{PEAR}', 1: PEAR, 2: ''}


def test_on_a_phone_nothing_is_cut_off_and_no_photo_is_confirmed_before_it_was_in_view(person):
    person.open([task(number, GALA, PEAR) for number in range(14)], 'answers', size=(360, 640))
    is_inside = """parts => parts.map(part => part.getBoundingClientRect())
        .every(box => box.width > 0 && box.left >= 0 && box.right <= innerWidth && box.bottom <= innerHeight)"""
    assert person.tab.eval_on_selector_all('#download, #confirm, #search, #skip, #grid', is_inside)
    person.click('#confirm')
    assert not person.labels() and person.tab.eval_on_selector('#grid', 'grid => grid.scrollTop') > 0
    person.click('#confirm')
    assert len(person.labels()) == 14
    person.click('.open', 13)
    assert person.tab.eval_on_selector_all('#download, #photo, #search, #skip', is_inside)


def test_a_box_opens_large_with_its_examples_and_its_row_keeps_the_box_and_the_columns_as_text(person, tmp_path):
    upright = np.zeros((300, 400, 3), np.uint8)
    upright[100:140, 200:260] = (255, 0, 0)
    exif = Image.Exif()
    exif[0x0112] = 6
    file = str(tmp_path / 'a #1.jpg')
    Image.fromarray(upright).rotate(90, expand=True).save(file, exif=exif)
    columns = {'site': HOSTILE, 'lat': -33.5, 'note': None, 'Label': 'stale'}
    examples = [(0, task(1).item), (0, task(2).item)]
    box = Task(Item(file, Box(200, 100, 60, 40)), HOSTILE, guesses=[(0, 0.8)], examples=examples, columns=columns)
    person.open([box], 'answers', Hierarchy.flat([HOSTILE]))
    person.click('.open')
    person.tab.wait_for_selector('#photo .original')
    assert person.tab.get_attribute('#photo svg', 'viewBox') == '182 82 96 76'
    person.click('[aria-label="Zoom in"]')
    assert person.tab.get_attribute('#photo svg', 'viewBox').split()[2] == '60'
    area = person.tab.locator('#photo svg').bounding_box()
    middle = dict(x=area['x'] + area['width'] / 2, y=area['y'] + area['height'] / 2, width=2, height=2)
    red, green, _ = Image.open(io.BytesIO(person.tab.screenshot(clip=middle))).convert('RGB').getpixel((0, 0))
    assert red > 200 > 50 > green
    person.click('.examples button', 1)
    assert person.tab.locator('#comparison svg').count() == 2
    person.press('Escape')
    person.click('#confirm')
    assert person.table() == [
        dict(input=file, label=f"'{HOSTILE}", unusable='', left='200', top='100', width='60', height='40')
        | dict(reason=f"'{HOSTILE}", site=f"'{HOSTILE}", lat='-33.5', note='')
    ]
    assert person.tab.title() == 'Review'
