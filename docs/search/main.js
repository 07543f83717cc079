// Takes the place of MkDocs' own script. That one needs a worker and a request, which a page that is opened as a file
// may not make, and it reads a query such as --accuracy as lunr's syntax.

const { document: page, base_url: root } = globalThis;
const LEAD = 80; // characters of an excerpt before the match
const EXCERPT = 260;
const MOST_RESULTS = 50;

function element(tag, properties, ...children) {
  const node = Object.assign(page.createElement(tag), properties);
  node.append(...children);
  return node;
}

const loadScript = (name) =>
  new Promise((onload) => page.body.append(element('script', { src: `${root}/search/${name}`, onload })));

const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

function indexOf(sections) {
  return globalThis.lunr(function () {
    this.ref('number');
    this.field('title', { boost: 3 });
    this.field('text');
    sections.forEach(({ title, text }, number) => this.add({ number, title: wordsOf(title), text: wordsOf(text) }));
  });
}

/** By relevance, but first those that have the very text, such as a flag with its dashes. */
function search(query, index, sections) {
  const ranked = index.query((builder) => builder.term(wordsOf(query))).map((hit) => sections[hit.ref]);
  const isLiteral = ({ title, text }) => `${title} ${text}`.toLowerCase().includes(query);
  return [...new Set([...ranked.filter(isLiteral), ...sections.filter(isLiteral), ...ranked])];
}

function resultOf({ location, title, text }, query) {
  const start = Math.max(0, text.toLowerCase().indexOf(query) - LEAD);
  const excerpt = `${start ? '…' : ''}${text.slice(start, start + EXCERPT)}${text.length > start + EXCERPT ? '…' : ''}`;
  const link = element('a', { href: `${root}/${location}` }, title);
  return element('article', {}, element('h3', {}, link), element('p', {}, excerpt));
}

async function startSearch(input, results) {
  await Promise.all([loadScript('lunr.js'), loadScript('search_index.js')]);
  // A page's entry repeats the text of all its sections.
  const sections = globalThis.searchIndex.docs.filter((entry) => entry.location.includes('#'));
  const index = indexOf(sections);
  input.oninput = () => {
    const query = input.value.trim().toLowerCase();
    const hits = query ? search(query, index, sections).slice(0, MOST_RESULTS) : [];
    results.replaceChildren(...hits.map((section) => resultOf(section, query)));
    if (query && !hits.length) results.append(element('p', {}, results.dataset.noResultsText));
  };
  input.value ||= new URLSearchParams(location.search).get('q') ?? '';
  input.oninput();
}

const searchBox = page.getElementById('mkdocs-search-query');
if (searchBox) startSearch(searchBox, page.getElementById('mkdocs-search-results'));
