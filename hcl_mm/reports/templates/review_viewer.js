// One photo, large, with zoom. Coordinates are the photo's pixels.

import { document, DOMPoint, element, pictureOf } from './review_dom.js';

const MOST_ZOOM = 40;
const ZOOM_STEP = 1.6;

function shape(tag, attributes = {}) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const placed = ([x, y, width, height]) => ({ x, y, width, height, preserveAspectRatio: 'none' });

/** The page's small copy shows at once. The file itself is laid over it, where the browser can reach it. */
function layers({ address, frame, size, box, original }) {
  const group = shape('g');
  const copy = shape('image', { href: address, ...placed(frame) });
  group.append(copy);
  if (original) {
    const probe = element('img', { src: original });
    probe.onload = () => {
      const isSameShape = Math.abs(probe.naturalWidth / probe.naturalHeight / (size[0] / size[1]) - 1) < 0.02;
      if (!isSameShape) return;
      copy.after(shape('image', { href: original, class: 'original', ...placed([0, 0, ...size]) }));
      if (box) group.append(shape('rect', placed(box)));
    };
  }
  return group;
}

export function viewerOf(number) {
  const picture = pictureOf(number);
  const svg = shape('svg', { role: 'img', 'aria-label': picture.name });
  svg.append(layers(picture));
  let view;

  function look([left, top, width, height]) {
    const within = (start, length, limit) => Math.min(Math.max(start + length / 2, 0), limit) - length / 2;
    view = [within(left, width, picture.size[0]), within(top, height, picture.size[1]), width, height];
    svg.setAttribute('viewBox', view.join(' '));
  }

  function zoom(wanted, centre = { x: view[0] + view[2] / 2, y: view[1] + view[3] / 2 }) {
    const least = Math.min(view[2] / picture.size[0], view[3] / picture.size[1]);
    const factor = Math.min(Math.max(wanted, least), MOST_ZOOM * view[2] / picture.frame[2]);
    const moved = (start, fixed) => fixed - (fixed - start) / factor;
    look([moved(view[0], centre.x), moved(view[1], centre.y), view[2] / factor, view[3] / factor]);
  }

  const pointAt = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
  const pressed = new Map();
  svg.onpointerdown = (event) => {
    svg.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, event);
  };
  svg.onpointerup = svg.onpointercancel = (event) => pressed.delete(event.pointerId);
  svg.onpointermove = (event) => {
    const before = pressed.get(event.pointerId);
    if (!before) return;
    const otherFinger = [...pressed.values()].find((other) => other !== before);
    pressed.set(event.pointerId, event);
    if (otherFinger) return zoom(distance(event, otherFinger) / distance(before, otherFinger), pointAt(otherFinger));
    const [from, to] = [pointAt(before), pointAt(event)];
    look([view[0] + from.x - to.x, view[1] + from.y - to.y, view[2], view[3]]);
  };
  svg.onwheel = (event) => {
    event.preventDefault();
    zoom(ZOOM_STEP ** (-event.deltaY / 200), pointAt(event));
  };
  svg.ondblclick = (event) => zoom(2, pointAt(event));
  look(picture.frame);

  const control = (text, ariaLabel, onclick) => element('button', { className: 'repeats', ariaLabel, onclick }, text);
  const controls = [
    control('+', 'Zoom in', () => zoom(ZOOM_STEP)),
    control('−', 'Zoom out', () => zoom(1 / ZOOM_STEP)),
    control('Fit', 'Fit', () => look(picture.frame)),
  ];
  return element('div', { className: 'viewer' }, svg, element('div', { className: 'row' }, ...controls));
}
