// The pictures of one step: for each grid the dream, reality, their difference and the doubt, and the task's own picture.

import { $, element, figure } from "./drawing.js";

export function drawFrames(session, { grids, rendering, mission }, age) {
  const dreamt = age ? `${age} ${age === 1 ? "step" : "steps"} on its own` : "starts from reality";
  const rows = grids.map((grid, index) => [
    ["dream", "Dream", dreamt, grid.dream],
    ["real", "Reality", grids.length > 1 ? session.grids[index].key : session.grids[index].remark, grid.real],
    ["rendering", "Environment", "its own picture", index ? null : rendering],
    ["difference", "Difference", "where the dream is wrong", grid.difference],
    ["doubt", "Doubt", `where ${session.dreams} dreams disagree`, grid.doubt],
  ]);
  if (!grids.length) rows.push([["rendering", "Reality", "the task's own picture", rendering]]);
  const present = rows.map((row) => row.filter(([, , , source]) => source)).filter((row) => row.length);

  const panel = $("frames");
  if (panel.querySelectorAll("img").length !== present.flat().length) {
    const picture = ([style, title]) => figure(style, title, "", Object.assign(element("img", style), { alt: title }));
    panel.replaceChildren(...present.map((row) => element("div", `of-${row.length}`, ...row.map(picture))));
    const sample = (src) => Object.assign(element("img", ""), { src, alt: "" });
    $("legend").replaceChildren(...Object.entries(session.legend).map(([name, source]) => element("span", "", sample(source), name)));
  }
  $("stage").classList.toggle("plots", !grids.length && session.entries.length > 0);
  $("mission").textContent = mission ? `Mission: ${mission}` : "";
  const figures = panel.querySelectorAll("figure");
  present.flat().forEach(([, , remark, source], index) => {
    figures[index].querySelector(".small").textContent = remark;
    figures[index].querySelector("img").src = source;
  });
}
