// Making elements and canvases. Text only ever enters the page as text nodes, so no name can become markup.

export const $ = (id) => document.getElementById(id);
export const SIDES = ["real", "dream"];

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// A figure whose caption has a title, a remark in small print, and any further elements.
export function figure(className, title, remark, content, ...more) {
  const caption = element("figcaption", "", element("b", "", title), element("span", "small", remark), ...more);
  return element("figure", className, caption, content);
}

const colors = {};
export const color = (name) => (colors[name] ??= getComputedStyle(document.body).getPropertyValue(`--${name}`));

// Measuring a canvas makes the browser lay out the page, so that is done only when its size has changed.
const surfaces = new Map();
const resizing = new ResizeObserver((changes) => {
  const stale = changes.filter(({ target }) => target.clientWidth !== surfaces.get(target)?.width);
  for (const { target } of stale) surfaces.delete(target);
  if (stale.length) dispatchEvent(new Event("redraw"));
});

// Clears a canvas, and gives a pen that draws in CSS pixels and is sharp on any screen.
export function blank(canvas) {
  if (!surfaces.has(canvas)) {
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    surfaces.set(canvas, { pen, width, height });
    resizing.observe(canvas);
  }
  const surface = surfaces.get(canvas);
  surface.pen.clearRect(0, 0, surface.width, surface.height);
  return surface;
}

// A number with the digits that matter on an axis that is `size` long.
export function shown(number, size) {
  const digits = size ? 2 - Math.floor(Math.log10(size)) : 0;
  if (digits > 7 || digits < -5) return number ? number.toExponential(1) : "0";
  const fixed = number.toFixed(Math.max(0, digits));
  return Number(fixed) ? fixed : "0";
}

export const rounded = (number) => Number(Math.abs(number) < 1 ? number.toPrecision(2) : number.toFixed(2));
