// The classes that a photo can be given, and finding one from what is typed.

const MOST_MATCHES = 8;
const MOST_NEAREST = 4;

/** Without case or accents, and with single spaces between the words of a name or the steps of a path. */
const plain = (text) =>
  text.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase().replace(/[\s_\-/\\>›]+/g, ' ').trim();

const stepsOf = (text) => text.split('/').map((step) => step.trim()).filter(Boolean);

function searchable({ name, path, prefix, aliases }) {
  const spellings = [name, ...aliases, ...path.map((_, start) => path.slice(start).join(' '))].map(plain);
  const text = plain([...path, name, ...aliases].join(' '));
  return { name, path, prefix, spellings, text, short: plain(path.at(-1)) };
}

export class Classes {
  /** `usedNames` gives the names in use. One that is no node's is a new class, and is its own path. */
  constructor(nodes, usedNames) {
    this.known = new Map(nodes.map((node) => [node.name, searchable(node)]));
    this.byPrefix = new Map(nodes.map((node) => [node.prefix, node]));
    this.usedNames = usedNames;
  }

  pathOf(name) {
    return this.known.get(name)?.path ?? stepsOf(name);
  }

  shortNames(names) {
    return names.map((name) => this.pathOf(name).at(-1)).join(', ') || 'no tag';
  }

  fullNames(names) {
    return names.map((name) => this.pathOf(name).join(' › ')).join('; ') || 'No tag';
  }

  /** The nodes, the new classes, and their new ancestors. */
  all() {
    const newPaths = [...this.usedNames()].filter((name) => !this.known.has(name)).map(stepsOf);
    const prefixes = new Set(newPaths.flatMap((path) => path.map((_, last) => path.slice(0, last + 1).join('/'))));
    const added = [...prefixes].filter((prefix) => !this.byPrefix.has(prefix));
    return [
      ...this.known.values(),
      ...added.map((name) => searchable({ name, path: stepsOf(name), prefix: name, aliases: [] })),
    ];
  }

  /**
   * The names that have all the typed words, best first, or else those that are spelled most like them.
   * `isClear` says that Enter may take the first: it is a real match, and no other class has the typed name too.
   */
  find(typed) {
    const text = plain(typed);
    const words = text.split(' ');
    const classes = this.all();
    const rankOf = (entry) =>
      [
        entry.name === typed.trim(),
        entry.spellings.includes(text),
        entry.short.startsWith(words.at(-1)),
        entry.short.includes(words.at(-1)),
        true,
      ]
        .indexOf(true);
    const hits = classes
      .filter((entry) => text && words.every((word) => entry.text.includes(word)))
      .map((entry) => ({ name: entry.name, short: entry.short, rank: rankOf(entry) }))
      .sort((a, b) => a.rank - b.rank);
    if (!hits.length) return { names: nearest(classes, text), isMatch: false, isExact: false, isClear: false };
    const [first, second] = hits;
    const isExact = first.rank <= 1;
    const isTied = second?.rank === first.rank && (isExact || second.short === first.short);
    return { names: hits.slice(0, MOST_MATCHES).map((hit) => hit.name), isMatch: true, isExact, isClear: !isTied };
  }

  /** A typed path as the class that its first steps name, if they name one, and the rest. */
  splitPath(typed) {
    const steps = stepsOf(typed);
    const text = plain(steps.slice(0, -1).join(' '));
    const parents = this.all().filter((entry) => text && entry.spellings.includes(text));
    return parents.length === 1 ? { parent: parents[0], name: steps.at(-1) } : { parent: null, name: steps.join('/') };
  }

  /** Whether fit would take a new class at the top for an existing one, as it finds a class by its short name. */
  isTakenAtTop(typed) {
    const sharing = this.all().filter((entry) => entry.spellings.includes(plain(typed)));
    return sharing.length > 0 && !sharing.some((entry) => plain(entry.prefix) === plain(typed));
  }

  /** What to call a class under a parent's prefix. If it exists already, that is its name. */
  nameUnder(prefix, typed) {
    const name = [prefix, ...stepsOf(typed)].filter(Boolean).join('/');
    return this.all().find((entry) => entry.prefix.toLowerCase() === name.toLowerCase())?.name ?? name;
  }
}

function nearest(classes, text) {
  const mostEdits = Math.max(1, Math.floor(text.length / 3));
  const distanceTo = ({ spellings, short }) => {
    const asLong = spellings.filter((spelling) => Math.abs(spelling.length - text.length) <= mostEdits);
    const toStart = editDistance(text, short.slice(0, text.length)) + 0.5;
    return Math.min(toStart, ...asLong.map((spelling) => editDistance(text, spelling)));
  };
  return classes
    .map((entry) => ({ name: entry.name, distance: distanceTo(entry) }))
    .filter(({ distance }) => text && distance < mostEdits + 1)
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MOST_NEAREST)
    .map(({ name }) => name);
}

/** The fewest letters to add, drop, replace or swap with their neighbour. */
function editDistance(a, b) {
  let older = [];
  let previous = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1));
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) row[j] = Math.min(row[j], older[j - 2] + 1);
    }
    [older, previous] = [previous, row];
  }
  return previous[b.length];
}
