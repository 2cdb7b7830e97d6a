// The page's state, and its exchange with the server. The server keeps the episode, so a reload loses nothing.

import { Chart } from "./charts.js";
import { Controls } from "./controls.js";
import { $, element, figure } from "./drawing.js";
import { drawFrames } from "./frames.js";
import { drawLatents } from "./latents.js";

let session; // What the server knows: the task, and each branch with its points.
let branch, step, detail; // Where this page stands, and what is seen there.
let controls, charts;
let player = "agent", playing = false, timer, isTabbing = false;

const isAtEnd = () => step === branch.points.length - 1;
const isOver = () => branch.points[step].last || step >= session.maxSteps;
const say = (text) => ($("message").textContent = text);

async function ask(name, fields = {}) {
  const body = JSON.stringify({ revision: session?.revision, branch: branch?.id, step, ...fields });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`api/${name}${location.search}`, { method: "POST", headers, body })
    .catch(() => Promise.reject(new Error("The server has stopped. Start dreamer-play again, and open its address.")));
  if (response.status === 403) throw new Error("dreamer-play was started again. Open the new address that it printed.");
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { isStale: response.status === 409 });
  return answer;
}

// Tasks run one at a time, in order. Any failure pauses the page and is shown.
let queue = Promise.resolve(), waiting = 0;
function run(task) {
  waiting += 1;
  queue = queue.then(task).catch(async (error) => {
    playing = false;
    if (error.isStale) await load().catch(() => {});
    say(error.message);
  }).then(() => {
    waiting -= 1;
    if (detail) draw();
  }).catch(console.error);
  return queue;
}

// Takes the server's state, and goes to the end of the branch that was played last.
async function load() {
  const fresh = await ask("state");
  const isOtherRun = session && ["task", "facts"].some((key) => String(session[key]) !== String(fresh[key]));
  if (isOtherRun) location.reload();
  session = fresh;
  branch = session.branches.find(({ id }) => id === session.current);
  step = branch.points.length - 1;
  if (!controls) build();
  detail = await ask("look");
}

async function change(name, fields) {
  const answer = await ask(name, fields);
  if (name === "restart" || answer.branch !== branch.id) {
    await load();
  } else {
    ({ step, detail } = answer);
    session.revision = answer.revision;
    branch.points[step] = answer.point;
  }
  playing &&= !isOver();
  say(isOver() ? "The episode is over. Start a new one, or go back and branch." : "");
}

function act() {
  if (!isAtEnd()) say("Taking the environment back to this step…");
  return change("step", { player, action: controls.take(), longestDream: Number($("longest-dream").value) });
}

// Goes to `where()`, a step that is worked out when its turn comes. Of a quick run of moves, only the last is fetched.
function seek(where, id) {
  playing = false;
  const move = (seek.latest = Symbol());
  run(async () => {
    branch = session.branches.find((each) => each.id === id) ?? branch;
    step = Math.max(0, Math.min(where(), branch.points.length - 1));
    if (move === seek.latest) detail = await ask("look");
    say(isAtEnd() ? "" : "Act here, or press Branch, to try something else.");
  });
}

// Steps are due at fixed times, so that a slow one is made up for by the next.
async function tick(due) {
  const own = timer;
  await run(() => playing && act());
  if (!playing || own !== timer) return;
  const next = Math.max(due + 1000 / Number($("rate").value), performance.now() - 200);
  timer = setTimeout(tick, next - performance.now(), next);
}

function togglePlaying() {
  clearTimeout(timer);
  playing = !playing;
  if (playing && isOver()) run(() => change("restart"));
  if (playing) timer = setTimeout(tick, 0, performance.now());
  draw();
}

function forward() {
  if (!isAtEnd()) return seek(() => step + 1);
  playing = false;
  if (waiting < 2) run(act);
}

function choosePlayer(name) {
  player = name;
  draw();
}

const COMMANDS = {
  back: [",", () => seek(() => step - 1)],
  play: ["p", togglePlaying],
  forward: [".", forward],
  wake: ["r", () => session.dreams && run(() => change("wake"))],
  restart: ["n", () => run(() => change("restart"))],
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  isTabbing ||= event.key === "Tab";
  // A control that was reached with the Tab key keeps the keys that work it.
  if (isTabbing && (event.key === " " || (event.key.startsWith("Arrow") && event.target.matches("input, select")))) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const [name, [, command]] = Object.entries(COMMANDS).find(([, [own]]) => own === key) ?? ["", []];
  if (command) {
    if (!event.repeat || name === "back" || name === "forward") command();
  } else if (key === "a") {
    choosePlayer(player === "you" ? "agent" : "you");
  } else if (!controls.press(key)) {
    return;
  }
  event.preventDefault();
}

function build() {
  document.title = `${session.task} · dreamer-play`;
  document.body.classList.toggle("model-free", !session.dreams);
  $("task").textContent = session.task;
  $("facts").textContent = session.facts.join(" · ");
  controls = new Controls(session.controls, (isStep) => {
    choosePlayer("you");
    // A held key repeats faster than steps may come, so presses do not pile up.
    if (isStep && !playing && waiting < 2) run(act);
  });
  const bars = session.draws > 1 ? `count ${session.draws} draws of the policy as it explores` : "mark the agent's choice";
  $("hint").textContent = `${controls.hint} The bars ${bars}.`;
  buildCharts();

  for (const [id, [, command]] of Object.entries(COMMANDS)) $(id).onclick = command;
  for (const button of $("players").children) button.onclick = () => choosePlayer(button.dataset.player);
  $("time").oninput = ({ target: { value } }) => seek(() => Number(value));
  addEventListener("keydown", onKey);
  addEventListener("pointerdown", () => (isTabbing = false));
  addEventListener("keyup", (event) => controls.release(event.key));
  addEventListener("blur", () => controls.held.forEach((key) => controls.release(key)));
  addEventListener("redraw", draw);
  document.addEventListener("visibilitychange", () => document.hidden && playing && togglePlaying());
}

function buildCharts() {
  const chart = (options) => new Chart({ seek: (to) => seek(() => to), ...options });
  const card = (title, key, options) => chart({ title, read: (point) => point[key], className: "card", ...options });
  const entries = session.entries.map((title, index) => chart({ title, read: (point) => point.entries[index] }));
  const cards = [
    card("Reward", "reward", { range: [0], remark: session.clip === "identity" ? "" : `after ${session.clip}` }),
    card("Value", "value"),
    session.ends && card("Chance of ending", "ending", { range: [0, 1], format: (x) => `${Math.round(100 * x)}%` }),
    session.dreams && card("Surprise", "surprise", { range: [0], remark: "KL, in nats" }),
  ].filter(Boolean);
  $("entries").append(...entries.map(({ node }) => node));
  $("charts").append(...cards.map(({ node }) => node));
  if (session.dreams && !session.ends) {
    const reason = element("p", "small", "This model does not predict it: it was trained with pred_discount off.");
    $("charts").lastChild.before(figure("card", "Chance of ending", "", reason));
  }
  charts = [...entries, ...cards];
}

function draw() {
  const point = branch.points[step];
  $("play-label").textContent = playing ? "Pause" : isAtEnd() ? "Play" : "Branch";
  $("back").disabled = step === 0;
  for (const button of $("players").children) button.ariaPressed = button.dataset.player === player;
  const place = session.branches.length > 1 ? ` on branch ${branch.id}` : "";
  $("position").textContent = `Step ${step}${place} · return ${Number(point.score.toFixed(2))}`;
  $("notes").replaceChildren(...detail.notes.map((note) => element("li", "", note)));
  drawTimeline();
  drawFrames(detail, point.age);
  drawLatents(detail);
  controls.draw(detail, player === "you");
  for (const chart of charts) chart.draw(session.branches, branch, step);
}

// Under the slider, each branch is a bar from its fork to its end.
function drawTimeline() {
  const longest = Math.max(1, ...session.branches.map(({ points }) => points.length - 1));
  Object.assign($("time"), { max: longest, value: step });
  const panel = $("branches");
  if (panel.children.length !== session.branches.length) {
    panel.replaceChildren(...session.branches.map(() => element("button", "", element("i", ""))));
  }
  session.branches.forEach(({ id, fork, points }, index) => {
    const lane = panel.children[index];
    lane.title = `Branch ${id}, from step ${fork}: return ${Number(points.at(-1).score.toFixed(2))}`;
    lane.ariaPressed = id === branch.id;
    // A click by keyboard has no position, and keeps the step.
    lane.onclick = ({ offsetX, detail: clicks }) =>
      seek(() => (clicks ? Math.round((offsetX / lane.clientWidth) * longest) : step), id);
    lane.firstChild.style.marginLeft = `${(100 * fork) / longest}%`;
    lane.firstChild.style.width = `${(100 * (points.length - 1 - fork)) / longest}%`;
  });
}

run(async () => {
  await load();
  say(step ? "" : "Press Play to watch the agent, or take an action yourself.");
});
