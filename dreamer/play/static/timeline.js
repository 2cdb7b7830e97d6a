// The slider over the steps, a bar for each of the episode's branches from its fork to its end, and the episodes.

import { $, element, rounded } from "./drawing.js";

// `goTo(step, id)` shows a step of a branch.
export function drawTimeline(all, branch, step, goTo) {
  const branches = all.filter(({ seed }) => seed === branch.seed);
  const longest = Math.max(1, ...branches.map(({ points }) => points.length - 1));
  const place = branches.length > 1 ? ` on branch ${branches.indexOf(branch) + 1}` : "";
  $("position").textContent = `Step ${step}${place} · return ${rounded(branch.points[step].score)}`;
  Object.assign($("time"), { max: longest, value: step, oninput: ({ target }) => goTo(Number(target.value)) });

  const panel = $("branches");
  if (panel.children.length !== branches.length) {
    panel.replaceChildren(...branches.map(() => element("button", "", element("i", ""))));
  }
  branches.forEach(({ id, fork, points }, index) => {
    const lane = panel.children[index];
    lane.title = `Branch ${index + 1}, from step ${fork}: return ${rounded(points.at(-1).score)}`;
    lane.ariaPressed = id === branch.id;
    // A click by keyboard has no position, and keeps the step.
    lane.onclick = ({ offsetX, detail: clicks }) => goTo(clicks ? Math.round((offsetX / lane.clientWidth) * longest) : step, id);
    lane.firstChild.style.marginLeft = `${(100 * fork) / longest}%`;
    lane.firstChild.style.width = `${(100 * (points.length - 1 - fork)) / longest}%`;
  });

  const [menu, seeds] = [$("episodes"), [...new Set(all.map(({ seed }) => seed))]];
  if (String([...menu.options].map(({ value }) => value)) !== String(seeds)) {
    menu.replaceChildren(...seeds.map((seed, index) => new Option(`Episode ${index + 1}`, seed)));
  }
  if (menu.value !== String(branch.seed)) menu.value = branch.seed;
  menu.onchange = () => goTo(Infinity, all.findLast(({ seed }) => String(seed) === menu.value).id);
}
