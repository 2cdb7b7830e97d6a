// The latent state in the dream and in reality: the distribution of z, and the recurrent state h.

import { $, SIDES, blank, color, element, figure } from "./drawing.js";

const FORMS = { categorical: ", a column for each group", gaussian: ", as mean ± std", other: "" };

export function drawLatents({ latents, recurrent }, age) {
  const panel = $("latents");
  const dreamt = age ? "the prior" : "reality's posterior";
  const cards = [
    ...latents.map(({ kind, values }, side) => ({
      side, values, title: "z", remark: (side ? dreamt : "the posterior") + FORMS[kind],
      draw: { categorical: heatMap, gaussian: intervals, other: block }[kind],
    })).reverse(),
    ...recurrent.map((values, side) => ({ side, values, title: "h", remark: "the model's memory", draw: block })).reverse(),
  ];
  cards.forEach(({ side, values, title, remark, draw }, index) => {
    const name = `${side ? "Dream" : "Reality"}'s ${title}`;
    const card = panel.children[index] ?? panel.appendChild(figure(`card ${SIDES[side]}`, name, "", element("canvas", "")));
    card.querySelector(".small").textContent = remark;
    draw(blank(card.querySelector("canvas")), values, color(SIDES[side]));
  });
}

// Columns of values from 0 to 1.
function heatMap({ pen, width, height }, columns, style) {
  const [across, down] = [width / columns.length, height / columns[0].length];
  const gap = Math.min(across, down) > 4 ? 1 : 0;
  pen.fillStyle = style;
  columns.forEach((column, x) => column.forEach((value, y) => {
    pen.globalAlpha = 0.05 + 0.95 * value;
    pen.fillRect(x * across, y * down, across - gap, down - gap);
  }));
}

// Any vector, folded into columns. It is dark at -1 and bright at 1.
function block(surface, values, style) {
  const rows = 2 ** Math.max(0, Math.round(Math.log2(values.length / 4) / 2));
  const columns = [];
  for (let start = 0; start < values.length; start += rows) {
    columns.push(values.slice(start, start + rows).map((value) => Math.min(1, Math.max(0, (value + 1) / 2)) ** 2));
  }
  heatMap(surface, columns, style);
}

function intervals({ pen, width, height }, [means, deviations], style) {
  const across = width / means.length;
  const y = (value) => (height / 2) * (1 - Math.tanh(value / 5)); // A fixed scale that no outlier leaves.
  pen.fillStyle = style;
  means.forEach((mean, index) => {
    const top = y(mean + deviations[index]);
    pen.globalAlpha = 0.3;
    pen.fillRect(index * across, top, 0.8 * across, y(mean - deviations[index]) - top);
    pen.globalAlpha = 1;
    pen.fillRect(index * across, y(mean) - 1, 0.8 * across, 2);
  });
}
