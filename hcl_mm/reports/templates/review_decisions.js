// What the person has decided, with its history. It is kept in the browser, and downloaded as a table.

export class Decisions {
  /** By task number: the names of its labels, or 'skipped', 'struck' or 'unusable'. */
  records = {};
  /** For each action: a summary, the place where it was taken, and the records that it replaced. */
  history = [];
  place = null;

  constructor(key, onUnsaved) {
    this.key = `hcl-mm review ${key}`;
    this.onUnsaved = onUnsaved;
    this.load();
  }

  load() {
    try {
      Object.assign(this, JSON.parse(localStorage.getItem(this.key)));
    } catch {
      this.onUnsaved();
    }
  }

  save() {
    try {
      localStorage.setItem(
        this.key,
        JSON.stringify({ records: this.records, history: this.history, place: this.place }),
      );
    } catch {
      this.onUnsaved();
    }
  }

  /** 'done', 'unusable', 'skipped', 'struck' or 'left'. */
  statusOf(task) {
    return this.labelsOf(task) ? 'done' : this.records[task.number] ?? 'left';
  }

  labelsOf(task) {
    const record = this.records[task.number];
    return Array.isArray(record) ? record : null;
  }

  isDecided(task) {
    return ['done', 'unusable'].includes(this.statusOf(task));
  }

  usedNames() {
    return new Set(Object.values(this.records).filter(Array.isArray).flat());
  }

  /** One action, which gives each task the record that `recordOf` returns. Null clears it. */
  apply(tasks, recordOf, summary) {
    const before = tasks.map((task) => [task.number, this.records[task.number] ?? null]);
    this.history.push({ summary, place: this.place, before });
    this.#write(tasks.map((task) => [task.number, recordOf(task)]));
  }

  /** Takes back the last action, and returns it. */
  undo() {
    const action = this.history.pop();
    if (action) this.#write(action.before);
    return action;
  }

  #write(entries) {
    for (const [number, record] of entries) {
      if (record === null) delete this.records[number];
      else this.records[number] = record;
    }
    this.save();
  }

  /** CSV text with a row for each of the tasks. `columns` names their cells. */
  table(tasks, columns) {
    const rows = tasks.map((task) => {
      const label = (this.labelsOf(task) ?? []).join('|');
      return [task.file, label, this.statusOf(task) === 'unusable' ? 'true' : '', ...task.cells];
    });
    return [['input', 'label', 'unusable', ...columns], ...rows].map((row) => `${row.map(csvCell).join(',')}\n`).join(
      '',
    );
  }
}

/** An apostrophe keeps a spreadsheet from running a name as a formula, and hcl-mm takes it off again. */
function csvCell(text) {
  const guarded = /^-[\d.]+$/.test(text) ? text : text.replace(/^('*[=+\-@\t\r])/, "'$1");
  return `"${guarded.replaceAll('"', '""')}"`;
}
