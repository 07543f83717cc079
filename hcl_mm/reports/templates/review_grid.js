// Photos in groups and screens, and one screen as a grid of tiles to select from.

import { byId, element, fill, IntersectionObserver, pictureOf } from './review_dom.js';

const SCREEN = 48;

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** A group's tasks, surest first, in screens. A visit is side by side, and on one screen if it fits on one. */
export function screensOf(tasks) {
  const bySureness = [...tasks].sort((a, b) => b.score - a.score);
  const screens = [[]];
  for (const visit of groupBy(bySureness, (task) => task.visit ?? task).values()) {
    if (screens.at(-1).length && screens.at(-1).length + visit.length > SCREEN) screens.push([]);
    for (const task of visit.sort((a, b) => a.number - b.number)) {
      if (screens.at(-1).length === SCREEN) screens.push([]);
      screens.at(-1).push(task);
    }
  }
  return screens;
}

export class Grid {
  selected = new Set();
  #tiles = new Map();
  #anchor = null;
  #seen = new Set();
  #observer = new IntersectionObserver((entries) => {
    for (const entry of entries) if (entry.intersectionRatio >= 0.5) this.#seen.add(entry.target.task);
  }, { root: byId('grid'), threshold: 0.5 });

  /** `page` has `isSetAside`, `statusOf`, `captionOf`, `strike` and `open`, which take a task, and `draw`. */
  constructor(page) {
    this.page = page;
  }

  show(tasks) {
    this.#observer.disconnect();
    this.selected.clear();
    this.#anchor = null;
    const visits = [...groupBy(tasks, (task) => task.visit ?? task).values()].filter((visit) => visit.length > 1);
    this.#tiles = new Map(tasks.map((task) => [task, this.#tile(task, visits)]));
    fill('grid', ...this.#tiles.values());
    byId('grid').style.setProperty('--tile', tasks.length <= 12 ? '13rem' : tasks.length <= 24 ? '9rem' : '6.6rem');
    byId('grid').scrollTop = 0;
    for (const tile of this.#tiles.values()) this.#observer.observe(tile);
  }

  draw() {
    for (const [task, tile] of this.#tiles) {
      const caption = this.page.captionOf(task);
      tile.className = `tile ${this.page.statusOf(task)}`;
      tile.title = `${caption}\n${task.file}`;
      tile.querySelector('.caption').textContent = caption;
      tile.querySelector('.pick').ariaPressed = String(this.selected.has(task));
    }
  }

  /** Adds to the selection, without the photos that were set aside. */
  select(tasks) {
    for (const task of tasks) if (!this.page.isSetAside(task)) this.selected.add(task);
    this.page.draw();
  }

  /** If one of these has not been in view yet, scrolls to it and returns true. */
  scrollToUnseen(tasks) {
    const unseen = tasks.find((task) => !this.#seen.has(task));
    if (unseen) this.#tiles.get(unseen).scrollIntoView({ block: 'start' });
    return Boolean(unseen);
  }

  #onPick(task, event) {
    const tasks = [...this.#tiles.keys()];
    if (event.shiftKey && this.#anchor) {
      const ends = [tasks.indexOf(this.#anchor), tasks.indexOf(task)];
      return this.select(tasks.slice(Math.min(...ends), Math.max(...ends) + 1));
    }
    this.#anchor = task;
    if (!this.selected.delete(task)) this.selected.add(task);
    this.page.draw();
  }

  #tile(task, visits) {
    const button = (className, ariaLabel, onclick, ...children) =>
      element('button', { className, ariaLabel, onclick }, ...children);
    const image = element('img', { src: pictureOf(task.picture).address, alt: '', draggable: false });
    const pick = button(
      'pick repeats',
      `Select ${task.file}`,
      (event) => this.#onPick(task, event),
      image,
      element('span', { className: 'caption' }),
    );
    pick.ondblclick = () => this.page.open(task);
    const tile = element('div', { task }, pick, button('open', 'Open large', () => this.page.open(task), '⤢'));
    if (task.answer) tile.append(button('strike', 'Strike out', () => this.page.strike(task), '✕'));
    const visit = visits.findIndex((tasks) => tasks.includes(task));
    if (visit >= 0) {
      const bar = button(visit % 2 ? 'visit other' : 'visit', 'Select its visit', () => this.select(visits[visit]));
      tile.append(Object.assign(bar, { title: `Select the visit ${task.visit}` }));
    }
    return tile;
  }
}
