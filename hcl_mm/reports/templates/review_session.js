// The rules of a review: which photos are shown, which an action applies to, and what it writes.

import { Classes } from './review_classes.js';
import { Decisions } from './review_decisions.js';
import { counted } from './review_dom.js';
import { Grid, groupBy, screensOf } from './review_grid.js';

const LEAST_LOOK = 300; // milliseconds that photos are shown before one press can decide them

export class Session {
  /** The tasks that the filter let through when it was set, so that a photo stays in its place once it is decided. */
  shown = [];
  screens = [];
  screen = null;
  message = { text: '', isStop: false };
  #shownAt = 0;

  /** `page` has `draw`, `captionOf`, `onMove` and `onUnsaved`. */
  constructor(content, page) {
    const named = (nodes) => nodes && nodes.map((node) => content.nodes[node].name);
    this.page = page;
    this.purpose = content.purpose;
    this.isTags = content.tags;
    this.decisions = new Decisions(content.key, page.onUnsaved);
    this.classes = new Classes(content.nodes, () => this.decisions.usedNames());
    this.tasks = content.tasks.map((task, number) => ({
      ...task,
      number,
      labels: named(task.labels),
      answer: named(task.answer),
      guesses: task.guesses.map(([node, score]) => ({ name: content.nodes[node].name, score })),
      examples: task.examples.map(([node, picture]) => ({ name: content.nodes[node].name, picture })),
    }));
    this.grid = new Grid({
      ...page,
      statusOf: (task) => this.decisions.statusOf(task),
      isSetAside: (task) => this.#isSetAside(task),
      open: (task) => this.go({ task: task.number, view: 'opened' }),
      strike: (task) => this.strike([task]),
    });
  }

  /** The `filter`, the number of a `task`, and the `view`: 'grid', a photo 'opened' from it, or 'single' photos. */
  get place() {
    return this.decisions.place;
  }

  get task() {
    return this.tasks[this.place.task];
  }

  get isGrid() {
    return this.place.view === 'grid';
  }

  /** What the arrows step through. */
  get steps() {
    return {
      grid: this.screens.map((screen) => screen.tasks[0]),
      opened: this.screen.tasks,
      single: this.shown,
    }[this.place.view];
  }

  get step() {
    return this.steps.indexOf(this.isGrid ? this.screen.tasks[0] : this.task);
  }

  /** A filter is 'all', a status, or the numbers of the tasks that a link named. */
  filtered(filter) {
    if (Array.isArray(filter)) return filter.map((number) => this.tasks[number]);
    return this.tasks.filter((task) => filter === 'all' || this.decisions.statusOf(task) === filter);
  }

  /** By title: clusters first, then the model's answers in the order of the tree, then the photos with none. */
  groupsOf(tasks) {
    const titleOf = (task) => {
      if (task.cluster) return `Unfamiliar and alike, group ${task.cluster}`;
      return task.answer ? this.classes.fullNames(task.answer.slice(0, 1)) : 'No answer';
    };
    const rankOf = ([task]) => task.cluster || (task.answer ? 1e6 : 2e6);
    return [...groupBy(tasks, titleOf)].sort(([a, first], [b, second]) =>
      rankOf(first) - rankOf(second) || a.localeCompare(b)
    );
  }

  /** Changes parts of the place. Naming a filter applies it anew, and with no task it starts at the first. */
  go(change) {
    const place = { ...this.place, ...change };
    if (change.filter) {
      place.origin = change.origin;
      const matching = this.filtered(place.filter);
      const isThere = change.task === undefined ? matching.length : matching.includes(this.tasks[change.task]);
      if (!isThere) return this.go({ ...change, filter: 'all' });
      const groups = place.filter === 'struck' ? [['Struck out', matching]] : this.groupsOf(matching);
      this.shown = matching;
      this.screens = groups.flatMap(([title, tasks]) =>
        screensOf(tasks).map((part, position, parts) => ({
          title,
          tasks: part,
          part: position + 1,
          parts: parts.length,
        }))
      );
      place.task = change.task ?? (place.view === 'single' ? matching : this.screens[0].tasks)[0].number;
    }
    const screen = this.screens.find((other) => other.tasks.includes(this.tasks[place.task]));
    if (screen !== this.screen) this.grid.show(screen.tasks);
    this.screen = screen;
    this.decisions.place = place;
    this.decisions.save();
    this.#shownAt = performance.now();
    this.page.onMove();
  }

  move(offset) {
    const task = this.steps[this.step + offset];
    if (task) this.go({ task: task.number });
  }

  /** Shows a few photos as a grid. Once they are decided, the review goes on from the present photo. */
  gather(tasks) {
    const { filter, task, view } = this.place;
    this.go({ filter: tasks.map((other) => other.number), view: 'grid', origin: { filter, task, view } });
    this.grid.select(this.screen.tasks.filter((other) => !this.decisions.isDecided(other)));
  }

  switchView() {
    if (this.isGrid && this.place.origin) this.go(this.place.origin);
    else this.go({ view: this.isGrid ? 'single' : 'grid' });
  }

  /** The photo on show; in a grid the selection, or else the rest. */
  targets() {
    if (!this.isGrid) return [this.task];
    if (this.grid.selected.size) return this.screen.tasks.filter((task) => this.grid.selected.has(task));
    // Photos with no answer in common are of many classes, so nothing applies to them all unasked.
    const isAlike = this.place.filter !== 'struck' && (this.screen.tasks[0].answer || this.screen.tasks[0].cluster);
    return isAlike ? this.screen.tasks.filter((task) => this.#isWaiting(task)) : [];
  }

  /** The model's answer, unless it was struck out. */
  answerOf(task) {
    return this.decisions.statusOf(task) === 'struck' ? null : task.answer;
  }

  /** The tags that are ticked. A suspect starts from those that it has. */
  tagsOf(task) {
    return this.decisions.labelsOf(task) ?? (this.purpose === 'suspects' ? null : this.answerOf(task)) ?? task.labels;
  }

  confirmable() {
    return this.purpose === 'suspects'
      ? []
      : this.targets().filter((task) => !this.decisions.isDecided(task) && this.answerOf(task));
  }

  /** Enter: takes the model's answer where nothing is decided yet, and never replaces a decision. */
  confirm() {
    const tasks = this.confirmable();
    if (tasks.length) return this.#isLookedAt() && this.#label(tasks, (task) => task.answer);
    const present = this.isGrid ? this.screen.tasks : [this.task];
    if (!present.some((task) => this.#isOpen(task))) return this.#advance();
    this.#stop(
      this.purpose === 'suspects'
        ? 'Choose keep, change or drop.'
        : this.isGrid
        ? 'Select photos, and type their class.'
        : 'Type its class, or skip it.',
    );
  }

  chooseGuess(name) {
    if (this.#isLookedAt()) this.choose(name);
  }

  /** Gives the targets a class. A tag is added, or removed if they all have it. */
  choose(name) {
    const tasks = this.targets();
    if (!this.isTags) return this.#label(tasks, () => [name]);
    const isRemoved = tasks.every((task) => this.tagsOf(task).includes(name));
    const tagsOf = (task) => [...this.tagsOf(task).filter((tag) => tag !== name), ...(isRemoved ? [] : [name])];
    const summary = `${isRemoved ? 'Removed' : 'Added'} ${this.classes.shortNames([name])}: ${counted(tasks.length)}`;
    if (this.#apply(tasks, tagsOf, summary)) this.page.onMove();
  }

  keepable() {
    return this.targets().filter((task) => this.isTags || task.labels.length);
  }

  keep() {
    if (this.#isLookedAt()) this.#label(this.keepable(), (task) => task.labels);
  }

  changeable() {
    return this.targets().filter((task) => this.answerOf(task) && String(task.answer) !== String(task.labels));
  }

  change() {
    if (this.#isLookedAt()) this.#label(this.changeable(), (task) => task.answer);
  }

  drop() {
    const tasks = this.targets();
    if (this.#isLookedAt() && this.#apply(tasks, () => 'unusable', `Marked ${counted(tasks.length)} as unusable`)) {
      this.#advance();
    }
  }

  /** Says that the model's answer is wrong. A second time takes that back. */
  strike(tasks) {
    const isBack = tasks.every((task) => this.decisions.statusOf(task) === 'struck');
    const summary = `${isBack ? 'Brought back' : 'Struck out'} ${counted(tasks.length)}`;
    if (!this.#apply(tasks, () => isBack ? null : 'struck', summary)) return;
    if (this.isGrid) this.page.draw();
    else this.#advance();
  }

  skip() {
    const present = this.isGrid && !this.grid.selected.size ? this.screen.tasks : this.targets();
    const tasks = present.filter((task) => this.decisions.statusOf(task) === 'left');
    if (tasks.length) this.#record(tasks, () => 'skipped', `Skipped ${counted(tasks.length)}`);
    this.#advance(!this.grid.selected.size && present === this.screen.tasks);
  }

  /** In a grid, only the selection is cleared. */
  clearable() {
    const tasks = this.isGrid ? [...this.grid.selected] : [this.task];
    return tasks.filter((task) => this.decisions.statusOf(task) !== 'left');
  }

  clear() {
    const tasks = this.clearable();
    if (tasks.length) this.#record(tasks, () => null, `Cleared ${counted(tasks.length)}`);
    this.page.draw();
  }

  undo() {
    const action = this.decisions.undo();
    if (!action) return;
    this.message = { text: `Undone: ${action.summary}.`, isStop: false };
    const { filter, task, view } = action.place;
    const isInReach = filter === this.place.filter && this.shown.includes(this.tasks[task]);
    this.go(isInReach ? { task, view } : action.place);
  }

  #isSetAside(task) {
    const status = this.decisions.statusOf(task);
    return ['struck', 'unusable'].includes(status) && status !== this.place.filter;
  }

  /** Whether it is among "the rest" of a screen. What was skipped or struck out is so only under its own filter. */
  #isWaiting(task) {
    return !this.decisions.isDecided(task) && ['left', this.place.filter].includes(this.decisions.statusOf(task));
  }

  #isOpen(task) {
    return this.isGrid ? this.#isWaiting(task) : !this.decisions.isDecided(task);
  }

  #isLookedAt() {
    const isSoon = performance.now() - this.#shownAt < LEAST_LOOK;
    if (isSoon) this.#stop('That came too soon after the last press, and was ignored.');
    return !isSoon;
  }

  #stop(text) {
    this.message = { text, isStop: true };
    this.page.draw();
  }

  #label(tasks, labelsOf) {
    const names = new Set(tasks.map((task) => this.classes.shortNames(labelsOf(task))));
    if (
      this.#apply(tasks, labelsOf, `Labelled ${counted(tasks.length)} as ${names.size === 1 ? [...names][0] : 'shown'}`)
    ) this.#advance();
  }

  /** Records an action, unless it has no photos or some have not been in view. */
  #apply(tasks, recordOf, summary) {
    if (!tasks.length) {
      this.#stop(this.isGrid ? 'Select photos first.' : 'That does not apply to this photo.');
    } else if (this.isGrid && tasks.length > 1 && this.grid.scrollToUnseen(tasks)) {
      this.#shownAt = performance.now();
      this.#stop('Nothing was changed yet. Look at these photos too, then press again.');
    } else {
      this.#record(tasks, recordOf, summary);
      return true;
    }
    return false;
  }

  #record(tasks, recordOf, summary) {
    this.decisions.apply(tasks, recordOf, summary);
    for (const task of tasks) this.grid.selected.delete(task);
    this.message = { text: `${summary}.`, isStop: false };
  }

  /** Goes on to the next photo, or to the next screen with work once this one has none. The struck out come last. */
  #advance(isLeaving = false) {
    const hasWork = (screen) => screen.tasks.some((task) => this.#isWaiting(task));
    this.#shownAt = performance.now();
    if (this.place.view === 'opened') return this.go({ view: 'grid' });
    if (this.isGrid && hasWork(this.screen) && !isLeaving) return this.page.onMove();
    const next = this.isGrid ? this.screens.slice(this.step + 1).find(hasWork)?.tasks[0] : this.shown[this.step + 1];
    if (next) return this.go({ task: next.number });
    if (this.place.origin) {
      this.go(this.place.origin);
      const following = this.steps.slice(this.step).find((task) => !this.decisions.isDecided(task));
      return following ? this.go({ task: following.number }) : this.#advance();
    }
    if (this.isGrid && this.place.filter !== 'struck' && this.filtered('struck').length) {
      return this.go({ filter: 'struck' });
    }
    const open = this.tasks.filter((task) => !this.decisions.isDecided(task)).length;
    const ending = open
      ? `That was the last here, with ${counted(open)} undecided.`
      : 'All are decided: download the table.';
    const summary = this.message.isStop ? '' : this.message.text;
    this.message = { text: summary.endsWith(ending) ? summary : `${summary} ${ending}`.trim(), isStop: false };
    this.page.onMove();
  }
}
