// The search box with its matches, and the dialog that makes a new class.

import { byId, element, fill, Option, small } from './review_dom.js';

export class Search {
  input = byId('search');
  options = [];
  highlighted = -1;

  /** `onChoose` gets a class's name. */
  constructor(classes, onChoose) {
    this.classes = classes;
    this.onChoose = onChoose;
    this.input.oninput = () => this.#find();
    this.input.onkeydown = (event) => this.#onKey(event);
    byId('cancel').onclick = () => byId('new-class').close();
    byId('new-class-form').oninput = () => this.#checkName();
    byId('new-class-form').onsubmit = () => {
      onChoose(classes.nameUnder(byId('new-parent').value.slice(1), byId('new-name').value));
    };
  }

  clear() {
    this.input.value = '';
    this.input.blur();
    this.#find();
  }

  #find() {
    const typed = this.input.value.trim();
    this.options = [];
    if (!typed) return fill('matches');
    const { names, isMatch, isExact, isClear } = this.classes.find(typed);
    for (const name of names) {
      const path = this.classes.pathOf(name);
      this.#addOption(path.at(-1), path.slice(0, -1).join(' › '), () => this.onChoose(name));
    }
    this.#addOption(
      `New class “${typed}”…`,
      isExact ? 'Under another parent' : 'You choose its parent next',
      () => this.#askForParent(typed),
    );
    const hint = isMatch
      ? 'Several classes have that name. Choose one.'
      : `No class has that name.${names.length ? ' The nearest:' : ''}`;
    fill('matches', !isClear && small(hint), ...this.options);
    this.#highlight(isClear ? 0 : -1);
  }

  #addOption(title, note, onclick) {
    this.options.push(
      element('button', { className: 'choice', role: 'option', onclick }, element('b', {}, title), small(note)),
    );
  }

  #highlight(position) {
    this.highlighted = position;
    this.options.forEach((option, other) => option.ariaSelected = String(other === position));
    this.options[Math.max(position, 0)].scrollIntoView({ block: 'nearest' });
  }

  #onKey(event) {
    if (event.isComposing) return;
    const last = this.options.length - 1;
    if (event.key === 'Escape') this.clear();
    else if (last < 0) return;
    else if (event.key === 'Enter') this.options[this.highlighted]?.click();
    else if (event.key === 'ArrowDown') this.#highlight(this.highlighted === last ? 0 : this.highlighted + 1);
    else if (event.key === 'ArrowUp') this.#highlight(this.highlighted <= 0 ? last : this.highlighted - 1);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  #askForParent(typed) {
    const { parent, name } = this.classes.splitPath(typed);
    const parents = this.classes.all().sort((a, b) => a.prefix.localeCompare(b.prefix));
    const options = parents.map((entry) => new Option(entry.path.join(' › '), `/${entry.prefix}`));
    fill('new-parent', new Option('Choose…', ''), new Option('None: it is at the top', '/'), ...options);
    const isFlat = parents.every((entry) => entry.path.length === 1);
    byId('new-parent').value = parent ? `/${parent.prefix}` : isFlat ? '/' : '';
    byId('new-name').value = name;
    this.#checkName();
    byId('new-class').showModal();
  }

  #checkName() {
    const isTaken = byId('new-parent').value === '/' && this.classes.isTakenAtTop(byId('new-name').value);
    byId('new-name').setCustomValidity(isTaken ? 'Another class has this name. Choose a parent, or another name.' : '');
  }
}
