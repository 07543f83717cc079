// The panel beside the photos: the choices, their examples, and the other actions.

import { byId, counted, element, fill, keycap, percent, pictureOf, small } from './review_dom.js';
import { viewerOf } from './review_viewer.js';

const MOST_CHOICES = 9;
const GRID_EXAMPLES = 6;

export class Panel {
  /** What the number keys press, from 1 up. */
  numbered = [];

  constructor(session) {
    this.session = session;
    this.classes = session.classes;
    // Where a class is called 2, or 30 km/h, a digit must start a search and not take a guess.
    this.digitsType = [...this.classes.known.values()].some((entry) => /^[1-9]/.test(entry.short));
  }

  draw() {
    const { session } = this;
    this.numbered = [];
    const choices = session.purpose === 'suspects'
      ? this.#verdicts()
      : session.isGrid
      ? [this.#confirmButton()]
      : this.#guesses();
    fill('choices', ...choices);
    fill('about', ...(session.isGrid ? [] : this.#about(session.task)));
    fill('actions', ...this.#actions());
    fill('grid-examples', ...(session.isGrid ? this.#gridExamples() : []));
    fill('keys', ...this.#keys());
    const count = session.targets().length;
    const subject = session.isGrid ? this.#counted(count) : 'this photo';
    byId('search').placeholder = count
      ? `Type a ${session.isTags ? 'tag' : 'class'} for ${subject}`
      : 'Select photos, then type their class';
  }

  #counted(count) {
    return this.session.grid.selected.size ? `the ${count} selected` : counted(count);
  }

  #numberedButton(properties, title, note) {
    const button = element('button', { className: 'choice', ...properties });
    this.numbered.push(button);
    button.append(
      element('span', {}, keycap(`${this.digitsType ? 'Alt+' : ''}${this.numbered.length}`), ' ', ...title),
      small(note),
    );
    return button;
  }

  #about(task) {
    const { decisions } = this.session;
    const labels = decisions.labelsOf(task);
    const states = { left: 'Not decided yet', skipped: 'Skipped', struck: 'Struck out', unusable: 'Unusable' };
    const answer = labels ? `✓ ${this.classes.fullNames(labels)}` : states[decisions.statusOf(task)];
    const isExplained = task.reason && this.session.purpose !== 'sample';
    return [
      element('div', { id: 'answer' }, answer),
      isExplained && small(`Why it is here: ${task.reason}.`),
    ];
  }

  #confirmButton() {
    const { session } = this;
    const tasks = session.confirmable();
    const names = new Set(tasks.map((task) => this.classes.shortNames(task.answer)));
    if (!tasks.length) return null;
    const subject = session.isGrid ? ` ${this.#counted(tasks.length)}` : '';
    const text = `Confirm${subject} as ${names.size === 1 ? [...names][0] : 'shown'} `;
    return element(
      'button',
      { id: 'confirm', className: 'choice main', onclick: () => session.confirm() },
      text,
      keycap('Enter'),
    );
  }

  #guesses() {
    const { session } = this;
    const { task } = session;
    const chosen = session.isTags ? session.tagsOf(task) : session.decisions.labelsOf(task) ?? [];
    const names = new Set([
      ...(task.answer ?? []),
      ...task.guesses.map((guess) => guess.name),
      ...task.labels,
      ...chosen,
    ]);
    const choices = [...names].slice(0, MOST_CHOICES).map((name) => {
      const path = this.classes.pathOf(name);
      const guess = task.guesses.find((other) => other.name === name);
      const notes = [guess && percent(guess.score), task.labels.includes(name) && 'its label now'].filter(Boolean);
      const title = [element('b', {}, path.at(-1)), ` ${notes.join(', ')}`];
      const properties = { ariaPressed: String(chosen.includes(name)), onclick: () => session.chooseGuess(name) };
      return element(
        'div',
        {},
        this.#numberedButton(properties, title, path.slice(0, -1).join(' › ')),
        this.#examplesOf(task, [name]),
      );
    });
    const goesOn = session.isTags && session.decisions.isDecided(task) &&
      element('button', { className: 'choice main', onclick: () => session.confirm() }, 'Go on ', keycap('Enter'));
    return [this.#confirmButton() || goesOn, ...choices];
  }

  /** Keep, change and drop, as equals. For one photo, its label and the model's answer stand above them. */
  #verdicts() {
    const { session } = this;
    const { task } = session;
    const common = (tasks, namesOf, several) => {
      const names = new Set(tasks.map((other) => this.classes.shortNames(namesOf(other))));
      return names.size === 1 ? [...names][0] : several;
    };
    const record = session.isGrid ? null : String(session.decisions.records[task.number]);
    const verdict = (id, word, tasks, effect, written) => {
      const properties = {
        id,
        disabled: !tasks.length,
        ariaPressed: String(record === String(written)),
        onclick: () => session[id](),
      };
      return this.#numberedButton(
        properties,
        [element('b', {}, session.isGrid ? `${word} ${tasks.length}` : word)],
        effect,
      );
    };
    const kept = session.keepable();
    const changed = session.changeable();
    const verdicts = element(
      'div',
      { className: 'equals' },
      verdict(
        'keep',
        'Keep',
        kept,
        `Training goes on with ${common(kept, (other) => other.labels, 'the present labels')}.`,
        task.labels,
      ),
      verdict(
        'change',
        'Change',
        changed,
        `Training uses ${common(changed, (other) => other.answer, "the model's answer")} instead.`,
        task.answer,
      ),
      verdict('drop', 'Drop', session.targets(), 'Training leaves it out. No file is deleted.', 'unusable'),
    );
    if (session.isGrid) return [verdicts];
    const side = (heading, names) =>
      element(
        'div',
        {},
        small(heading),
        element('b', {}, names ? this.classes.fullNames(names) : 'None'),
        names && this.#examplesOf(task, names),
      );
    return [
      element(
        'div',
        { className: 'sides' },
        side('Its label now', task.labels),
        side("The model's answer", task.answer),
      ),
      verdicts,
    ];
  }

  #examplesOf(task, names) {
    return this.#examples(task.examples.filter((example) => names.includes(example.name)));
  }

  #gridExamples() {
    const { screen, place } = this.session;
    const name = place.filter !== 'struck' && screen.tasks[0].answer?.[0];
    const examples = screen.tasks.flatMap((task) => task.examples).filter((example) => example.name === name);
    const distinct = [...new Map(examples.map((example) => [example.picture, example])).values()];
    return distinct.length
      ? [
        small(`Photos that are labelled ${this.classes.shortNames([name])}`),
        this.#examples(distinct.slice(0, GRID_EXAMPLES)),
      ]
      : [];
  }

  #examples(examples) {
    const buttons = examples.map((example) => {
      const { address, name } = pictureOf(example.picture);
      const title = `Labelled ${this.classes.shortNames([example.name])}: ${name}`;
      return element(
        'button',
        { title, onclick: () => this.#compare(example) },
        element('img', { src: address, alt: title }),
      );
    });
    return buttons.length ? element('div', { className: 'examples' }, ...buttons) : null;
  }

  #compare(example) {
    const { isGrid, task } = this.session;
    const name = this.classes.fullNames([example.name]);
    fill('example-name', isGrid ? `A photo labelled ${name}` : `This photo, then one labelled ${name}`);
    fill('comparison', !isGrid && viewerOf(task.picture), viewerOf(example.picture));
    byId('example').showModal();
  }

  #actions() {
    const { session } = this;
    const { grid, isGrid, screen } = session;
    const action = (id, text, onclick, disabled = false) => element('button', { id, onclick, disabled }, text);
    const isEmpty = isGrid && !grid.selected.size;
    const { cluster, visit } = session.task;
    const isRelative = (task) => cluster ? task.cluster === cluster : visit !== null && task.visit === visit;
    const relatives = session.place.view === 'single' ? session.tasks.filter(isRelative) : [];
    const unselect = () => {
      grid.selected.clear();
      session.page.draw();
    };
    return [
      isGrid &&
      (isEmpty
        ? action('select', 'Select all', () => grid.select(screen.tasks))
        : action('select', 'Select none', unselect)),
      session.place.view !== 'single' && screen.tasks[0].answer &&
      action('strike', 'Strike out', () => session.strike(session.targets()), isEmpty),
      action('skip', isEmpty ? 'Skip the rest' : 'Skip', () => session.skip()),
      session.purpose !== 'suspects' && action('drop', 'Unusable', () => session.drop(), isEmpty),
      action('clear', 'Clear', () => session.clear(), !session.clearable().length),
      relatives.length > 1 &&
      action(
        'relatives',
        `Label the ${relatives.length} ${cluster ? 'that look alike' : 'of its visit'} together`,
        () => session.gather(relatives),
      ),
    ];
  }

  #keys() {
    const { isGrid, place } = this.session;
    const keys = [
      ['Space', 'skips'],
      ['← →', 'move'],
      ['!', 'marks as unusable'],
      place.view !== 'single' && ['-', 'strikes out'],
      isGrid && ['Shift', 'and a click selects a range'],
      isGrid && ['Ctrl+A', 'selects all'],
      place.view === 'opened' && ['Esc', 'returns to the grid'],
      ['Delete', 'clears'],
      ['Ctrl+Z', 'undoes'],
    ];
    const lead = isGrid ? 'A click selects a photo, ✕ strikes it out, and ⤢ opens it. ' : '';
    return [
      `${lead}Type to find a class. `,
      ...keys.filter(Boolean).flatMap(([key, effect]) => [keycap(key), ` ${effect}. `]),
    ];
  }
}
