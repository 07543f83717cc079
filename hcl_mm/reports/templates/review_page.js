// The review page: its header and overview, its keys, and its start.

import { byId, counted, document, element, fill, history, percent, small } from './review_dom.js';
import { groupBy } from './review_grid.js';
import { Panel } from './review_panel.js';
import { Search } from './review_search.js';
import { Session } from './review_session.js';
import { viewerOf } from './review_viewer.js';

const STATUSES = { done: 'done', unusable: 'unusable', skipped: 'skipped', struck: 'struck out', left: 'left' };
const content = JSON.parse(byId('content').textContent);
const isSample = content.purpose === 'sample';
const session = new Session(content, { draw, captionOf, onMove, onUnsaved: () => byId('unsaved').hidden = false });
const { classes, decisions, grid } = session;
const panel = new Panel(session);
const search = new Search(classes, (name) => session.choose(name));
let viewedTask = null;

function captionOf(task) {
  const status = decisions.statusOf(task);
  if (status === 'done') return `✓ ${classes.shortNames(decisions.labelsOf(task))}`;
  if (content.purpose === 'suspects' && status !== 'unusable') {
    return `${status === 'left' ? '' : `${STATUSES[status]}, `}now ${classes.shortNames(task.labels)}`;
  }
  if (status === 'struck' && task.answer && !content.tags) return `not ${classes.shortNames(task.answer)}`;
  if (status !== 'left') return STATUSES[status];
  if (!task.answer) return '';
  return content.tags ? classes.shortNames(task.answer) : percent(task.score);
}

function onMove() {
  const task = session.isGrid ? null : session.task;
  if (task !== viewedTask) fill('photo', task && viewerOf(task.picture));
  viewedTask = task;
  search.clear();
  draw();
  byId('panel').scrollTop = 0;
}

function draw() {
  const { isGrid, message, place, step, steps } = session;
  document.querySelector('main').classList.toggle('one-photo', !isGrid);
  byId('grid').hidden = !isGrid;
  byId('grid').classList.toggle('only-struck', place.filter === 'struck');
  byId('photo').hidden = isGrid;
  drawHeading();
  byId('back').disabled = step === 0;
  byId('next').disabled = step === steps.length - 1;
  byId('undo').disabled = !decisions.history.length;
  byId('download').disabled = !session.tasks.some((task) => decisions.isDecided(task));
  byId('switch-view').hidden = isSample && !isGrid; // picking the easy photos out of a grid would bias a sample
  fill('switch-view', isGrid ? 'One by one' : 'Grid');
  fill('message', message.text);
  byId('message').className = message.isStop ? 'stop' : '';
  drawStatuses();
  grid.draw();
  panel.draw();
}

function drawHeading() {
  const { screen, step, steps, task } = session;
  if (session.isGrid) {
    const path = screen.title.split(' › ');
    const part = screen.parts > 1 ? `, part ${screen.part} of ${screen.parts}` : '';
    const parents = path.length > 1 ? ` In ${path.slice(0, -1).join(' › ')}.` : '';
    fill('subject', path.at(-1));
    fill('detail', `${counted(screen.tasks.length)}${part}. Screen ${step + 1} of ${steps.length}.${parents}`);
  } else {
    const labels = decisions.labelsOf(task);
    fill('subject', `Photo ${step + 1} of ${steps.length}${labels ? `: ✓ ${classes.shortNames(labels)}` : ''}`);
    fill('detail', element('span', { id: 'file', title: task.file }, element('bdi', {}, task.file)));
  }
}

function drawStatuses() {
  const byStatus = groupBy(session.tasks, (task) => decisions.statusOf(task)).set('all', session.tasks);
  const chips = Object.entries({ ...STATUSES, all: 'in all' }).map(([filter, word]) => {
    const count = byStatus.get(filter)?.length ?? 0;
    const isCurrent = filter === session.place.filter;
    if (!count && !isCurrent && ['unusable', 'struck'].includes(filter)) return null;
    const onclick = () => session.go({ filter, view: isSample || session.place.view === 'single' ? 'single' : 'grid' });
    const properties = { id: `only-${filter}`, disabled: !count, ariaPressed: String(isCurrent), onclick };
    return element('button', properties, `${count.toLocaleString('en')} ${word}`);
  });
  fill('statuses', ...chips);
}

function showOverview() {
  const rows = session.groupsOf(session.tasks).map(([title, tasks]) => {
    const byStatus = groupBy(tasks, (task) => decisions.statusOf(task));
    const counts = Object.keys(STATUSES).filter((status) => byStatus.has(status)).map((status) =>
      `${byStatus.get(status).length} ${STATUSES[status]}`
    );
    const onclick = () => {
      byId('overview').close();
      const surest = (byStatus.get('left') ?? tasks).reduce((best, task) => task.score > best.score ? task : best);
      session.go({ filter: 'all', task: surest.number, view: 'grid' });
    };
    const row = element('button', { onclick }, title, small(counts.join(', ')));
    row.style.setProperty('--done', percent(tasks.filter((task) => decisions.isDecided(task)).length / tasks.length));
    return row;
  });
  fill('groups', ...rows);
  byId('overview').showModal();
}

/** A sample keeps its blank rows, since a count must know which photos were passed over. */
function download() {
  const tasks = session.tasks.filter((task) => isSample || decisions.isDecided(task));
  const table = new Blob([decisions.table(tasks, content.columns)], { type: 'text/csv' });
  element('a', { download: content.download, href: URL.createObjectURL(table) }).click();
}

function actionOf(event) {
  const press = (id) => () => byId(id)?.click();
  const digit = event.altKey
    ? /^Digit([1-9])$/.exec(event.code)?.[1]
    : !panel.digitsType && /^[1-9]$/.test(event.key) && event.key;
  if (event.ctrlKey || event.metaKey) {
    return { z: () => session.undo(), a: session.isGrid && (() => grid.select(session.screen.tasks)) }[event.key];
  }
  if (digit && panel.numbered[digit - 1]) return () => panel.numbered[digit - 1].click();
  if (event.altKey) return null;
  return {
    Enter: () => session.confirm(),
    ' ': press('skip'),
    ArrowLeft: press('back'),
    ArrowRight: press('next'),
    Delete: press('clear'),
    Backspace: press('clear'),
    Escape: session.place.view === 'opened' ? press('switch-view') : grid.selected.size && press('select'),
    '-': press('strike'),
    '!': press('drop'),
    '/': () => search.input.focus(),
  }[event.key];
}

function onKey(event) {
  if (event.target === search.input || document.querySelector('dialog[open]')) return;
  if (event.target.matches('button') && ['Enter', ' '].includes(event.key)) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat || event.key.startsWith('Arrow')) action();
  } else if (event.key.length === 1 && !event.ctrlKey && !event.metaKey) {
    search.input.focus();
  }
}

/** A held Enter, and the second click of a double click, would land on photos that nobody has looked at. */
function ignoreRepeats(event) {
  const isHeld = event.repeat && event.key === 'Enter';
  const isSecondClick = event.type === 'click' && event.detail > 1 &&
    !event.target.closest('.repeats, #back, #next, #undo');
  if (isHeld || isSecondClick) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/** Follows a link that ends in #class=NAME or #photo=3,17, which counts from 0. */
function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (!location.hash) return;
  history.replaceState(null, '', location.pathname + location.search); // so that a reload keeps the person's place
  const numbers = [...new Set(link.get('photo')?.match(/\d+/g)?.map(Number))].filter((number) => session.tasks[number]);
  if (numbers.length === 1) return session.go({ filter: 'all', task: numbers[0], view: 'single' });
  if (numbers.length) return session.go({ filter: numbers, view: isSample ? 'single' : 'grid' });
  const path = classes.pathOf(link.get('class') ?? '');
  const isUnder = (name) => path.length && path.every((step, depth) => classes.pathOf(name)[depth] === step);
  const answered = session.tasks.filter((task) => task.answer?.some(isUnder));
  const related = session.tasks.filter((task) =>
    [...task.labels, ...task.guesses.map((guess) => guess.name)].some(isUnder)
  );
  const filter = (answered.length ? answered : related).map((task) => task.number);
  if (filter.length) session.go({ filter, view: 'grid' });
}

function start() {
  addEventListener('keydown', ignoreRepeats, true);
  addEventListener('click', ignoreRepeats, true);
  addEventListener('keydown', onKey);
  // After a click, Enter must confirm, and not press the same button again.
  addEventListener(
    'click',
    (event) => event.detail && document.activeElement.matches('button') && document.activeElement.blur(),
  );
  addEventListener('hashchange', followLink);
  // Another tab of this page must not lose its work to this one.
  addEventListener('storage', () => {
    const { place } = decisions;
    decisions.load();
    decisions.place = place;
    draw();
  });
  byId('back').onclick = () => session.move(-1);
  byId('next').onclick = () => session.move(1);
  byId('undo').onclick = () => session.undo();
  byId('download').onclick = download;
  byId('show-overview').onclick = showOverview;
  byId('switch-view').onclick = () => session.switchView();
  byId('show-overview').hidden = isSample;
  byId('grid').classList.toggle('tags', content.tags);
  byId('notice').hidden = true;
  document.querySelector('main').hidden = false;
  session.go(decisions.place ?? { filter: 'all', view: content.purpose === 'answers' ? 'grid' : 'single' });
  followLink();
}

if (session.tasks.length) {
  start();
} else {
  fill('notice', 'There is nothing to review.');
  document.querySelector('header .row').hidden = true;
}
