// Quantities over the latest steps: in reality, in the dream, as a band over all dreams, and in gray on other branches.

import { $, SIDES, blank, color, element, figure, shown } from "./drawing.js";

const [MIN_SPAN, MAX_SPAN] = [20, 100]; // The steps that a chart shows.
const AHEAD = 25; // How many of them follow the current one, after going back.
const [MARGIN, LEFT, BELOW] = [6, 40, 19]; // In pixels: around the lines, and for the two axes.

// A model that has seen no reward predicts rounding errors, which an axis should not magnify.
const snapped = (value) => (value && Math.abs(value) < 1e-9 ? 0 : value);

// Puts a chart on the page for each of the observation's entries, and for each thing that this agent predicts.
export function buildCharts({ entries, dreams, decodes, ends, clip }, goTo) {
  const observed = entries.map(({ name, classes }, index) => new Chart(name, classes ? `one of ${classes}` : "", goTo, {
    read: (point) => point.entries[index],
    ...(classes && { range: [0, classes - 1], format: String }),
  }));
  const card = (key, title, remark, options) =>
    new Chart(title, remark, goTo, { read: (point) => point[key].map(snapped), range: [0], className: "card", ...options });
  const percent = { range: [0, 1], format: (share) => `${Math.round(100 * share)}%` };
  const cards = [
    decodes && card("error", "Error", "The dream parts from reality where orange leaves blue, the model's error while it watches."),
    decodes && card("doubt", "Doubt", `How far apart ${dreams} dreams from one moment are. Bands show their range.`),
    card("reward", "Reward", `${dreams ? "Dreamt and earned" : "Earned"} at each step${clip === "identity" ? "" : `, after ${clip}`}.`),
    card("value", "Value", "The reward that the agent expects from here on.", { range: [] }),
    ends && card("ending", "Ending", "The predicted chance that the episode ends here.", percent),
    dreams && card("surprise", "Surprise", "How much the real step told the model, as KL in nats."),
  ].filter(Boolean);
  $("entries").append(...observed.map(({ node }) => node));
  $("charts").append(...cards.map(({ node }) => node));
  return [...observed, ...cards];
}

class Chart {
  // `read` gives a point's values: real, dream, and perhaps the lowest and highest dream. The axis covers `range`.
  constructor(title, remark, goTo, { read, range = [], format = shown, className = "" }) {
    Object.assign(this, { read, range, format, canvas: element("canvas", "") });
    this.outputs = SIDES.map((side) => element("output", side));
    this.node = figure(`chart ${className}`, title, remark, this.canvas, ...this.outputs.toReversed());
    this.canvas.onclick = (event) => goTo(this.stepAt(event.offsetX));
  }

  // `own` holds the points of the current branch, and `others` those of each other one.
  draw(own, others, step) {
    const { pen, width, height } = blank(this.canvas);
    const span = Math.min(MAX_SPAN, Math.max(MIN_SPAN, ...[own, ...others].map(({ length }) => length - 1)));
    const first = Math.max(0, Math.min(step + AHEAD, own.length - 1) - span);
    const [points, ...rest] = [own, ...others].map((each) => each.slice(first, first + span + 1));
    const values = [...points.flatMap(this.read), ...rest.flat().map((point) => this.read(point)[0])];
    const known = [...this.range, ...values.filter((value) => value != null)];
    const [low, high] = [Math.min(...known), Math.max(...known)];
    const format = (value) => this.format(value, high - low || Math.abs(high));
    const x = (index) => LEFT + (index / span) * (width - LEFT - MARGIN);
    const y = (value) => height - BELOW - (high > low ? (value - low) / (high - low) : 0.5) * (height - BELOW - MARGIN);
    this.stepAt = (pixel) => first + Math.round((pixel - LEFT) / (x(1) - LEFT));

    const line = (points, side, style) => {
      pen.beginPath();
      points.forEach((point, index) => {
        const value = this.read(point)[side];
        // The dream's line breaks where it was reset to reality.
        const fresh = side === 1 && index > 0 && point.age < points[index - 1].age;
        if (value != null) pen[fresh ? "moveTo" : "lineTo"](x(index), y(value));
      });
      Object.assign(pen, { strokeStyle: style, lineWidth: style === color("real") ? 2.5 : 1.5, lineJoin: "round" });
      pen.stroke();
    };

    pen.fillStyle = color("line");
    if (low <= 0 && high >= 0) pen.fillRect(LEFT, y(0), width, 1);
    pen.fillRect(x(step - first), 0, 1, height - BELOW + MARGIN);
    pen.beginPath();
    points.map(this.read).forEach(([, , lowest, highest], index) => {
      if (lowest != null) pen.rect(x(index - 0.5), y(highest), x(1) - LEFT, y(lowest) - y(highest));
    });
    pen.fillStyle = `${color("dream")}38`;
    pen.fill();
    for (const other of rest) line(other, 0, "#566178");
    SIDES.forEach((name, side) => {
      const value = this.read(own[step])[side];
      this.outputs[side].textContent = value == null ? "" : format(value);
      if (value == null) return;
      line(points, side, color(name));
      pen.fillStyle = color(name);
      pen.beginPath();
      pen.arc(x(step - first), y(value), side ? 2.5 : 4, 0, 2 * Math.PI);
      pen.fill();
    });

    Object.assign(pen, { font: "10px system-ui", fillStyle: color("faint"), textAlign: "right", textBaseline: "middle" });
    for (const value of new Set([low, high])) pen.fillText(format(value), LEFT - 7, y(value), LEFT - 7);
    pen.fillText(first + span, width, height - 6);
    pen.textAlign = "left";
    pen.fillText(`step ${first}`, LEFT - 3, height - 6);
  }
}
