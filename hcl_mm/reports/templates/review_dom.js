// Small helpers for building the page. Users' text only ever becomes text nodes.

// The linter knows only the names that browsers share with Deno.
export const { document, history, DOMPoint, IntersectionObserver, Option } = globalThis;

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const fill = (id, ...children) => byId(id).replaceChildren(...children.filter(Boolean));

export const keycap = (text) => element('kbd', {}, text);

export const small = (text) => element('small', {}, text);

export const counted = (count) => `${count.toLocaleString('en')} photo${count === 1 ? '' : 's'}`;

export const percent = (score) => `${Math.round(100 * score)}%`;

/** A picture is parsed only when it is shown, which keeps a page of thousands quick. */
export const pictureOf = (number) => JSON.parse(byId(`picture-${number}`).textContent);
