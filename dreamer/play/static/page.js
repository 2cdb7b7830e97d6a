// Where the page stands, and what each command does. The server keeps the steps, and the browser the rest.

import { buildCharts } from "./charts.js";
import { Controls } from "./controls.js";
import { $, element } from "./drawing.js";
import { drawFrames } from "./frames.js";
import { drawLatents } from "./latents.js";
import { ask, fetchSession } from "./server.js";
import { drawTimeline } from "./timeline.js";

const NAMES = { you: "you", agent: "the agent", dreamer: "the dreaming agent", logs: "the logged controller" };
const PLAYING = { you: "You play.", agent: "The agent plays.", dreamer: "The agent plays, and sees only its dream." };

let session; // What the server knows: the task, and each branch with its points.
let branch, step, view; // Where this page stands, and the point and detail that are seen there.
let awake = false, isEdited = false; // Whether the dream was reset or the controls were moved, since it came here.
let controls, charts;
let player = "agent", playing = false, notice = "", timer, isTabbing = false;

const isOver = () => branch.points[step].last;
const isAtEnd = () => step === branch.points.length - 1;
const recorded = () => (awake || isEdited || playing ? undefined : branch.points[step + 1]); // Where Step leads.
const place = () => ({ branch: branch.id, step, awake });

// Tasks run one at a time, in order. Any failure pauses the page and is shown.
let queue = Promise.resolve(), waiting = 0;
function run(task) {
  waiting += 1;
  queue = queue.then(task).then(() => (notice = ""), async (error) => {
    pause();
    if (error.isStale) await load().catch(() => {});
    $("message").textContent = notice = error.message;
  }).then(() => {
    waiting -= 1;
    if (view) draw();
  }).catch(console.error);
  return queue;
}

// Takes the server's state, and goes to the `kept` place or else to the end of the branch that was played last.
async function load(kept) {
  session = await fetchSession();
  if (!controls) build();
  await move(kept?.step ?? Infinity, session.branches[kept?.branch] ? kept.branch : session.current, kept?.awake);
}

async function move(to, id = branch.id, isAwake = false) {
  const clamped = Math.max(0, Math.min(to, session.branches[id].points.length - 1));
  view = await ask("look", { branch: id, step: clamped, awake: isAwake });
  [branch, step, awake, isEdited] = [session.branches[id], clamped, isAwake, false];
}

// One step by the chosen player. In a task that has no idle action, the game waits until a person gives one.
async function act(who = player, action = who === "you" ? controls.take() : []) {
  if (isOver() || !action) return;
  if (!isAtEnd()) $("message").textContent = "Taking the environment back to this step…";
  const longestDream = Number($("longest-dream").value);
  view = await ask("step", { ...place(), revision: session.revision, player: who, action, longestDream });
  if (view.branch !== branch.id) {
    branch = { id: view.branch, seed: branch.seed, fork: step, points: branch.points.slice(0, step + 1) };
    session.branches.push(branch);
  }
  branch.points.push(view.point);
  [session.revision, step, awake, isEdited] = [view.revision, view.step, false, false];
}

// Of a quick run of moves, such as a drag of the slider, only the last is made.
function goTo(to, id) {
  pause();
  const own = (goTo.latest = Symbol());
  run(() => own === goTo.latest && move(to, id));
}

// Steps are due at fixed times, so that a slow one is made up for by the next.
async function tick(due) {
  const own = timer;
  await run(async () => {
    if (playing) await act();
    if (isOver()) pause();
  });
  if (!playing || own !== timer) return;
  const next = Math.max(due + 1000 / Number($("rate").value), performance.now() - 200);
  timer = setTimeout(tick, next - performance.now(), next);
}

function pause() {
  clearTimeout(timer);
  playing = false;
  controls?.forgetTaps();
}

function togglePlaying() {
  if (playing) pause();
  else [playing, timer] = [true, setTimeout(tick, 0, performance.now())];
  draw();
}

function paused(task) {
  pause();
  run(task);
}

function choosePlayer(name) {
  player = name;
  if (name !== "you") controls.forgetTaps();
  draw();
}

// A person has pressed a key or button. Each press is one step, but a held key must not pile up steps.
function onTap(action, isRepeat) {
  player = "you";
  if (playing) controls.queueTap(action, isRepeat);
  else if (!isRepeat || !waiting) run(() => act("you", action));
  draw();
}

// Each command's key, its effect, and whether holding the key repeats it.
const COMMANDS = {
  back: [",", () => paused(() => move(step - 1)), true],
  play: ["p", togglePlaying],
  forward: [".", () => paused(() => (recorded() ? move(step + 1) : act())), true],
  wake: ["r", () => session.dreams && run(() => move(step, branch.id, true))],
  restart: ["n", () => run(() => ask("restart").then(() => load()))],
};

function onKey(event) {
  // With one of these held, a key may come up under another name or not at all.
  if (event.ctrlKey || event.metaKey || event.altKey || event.key === "Shift") return controls.releaseAll();
  isTabbing ||= event.key === "Tab";
  // A slider or menu that was reached with the Tab key keeps the arrows.
  if (isTabbing && event.key.startsWith("Arrow") && event.target.matches("input, select")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const [, command, repeats] = Object.values(COMMANDS).find(([own]) => own === key) ?? [];
  if (command) {
    if (!event.repeat || (repeats && !waiting)) command();
  } else if (session.logged) {
    return;
  } else if (key === "a") {
    if (!event.repeat) choosePlayer(player === "you" ? "agent" : "you");
  } else if (!controls.press(key, event.repeat)) {
    // The space bar and Enter work a button that was reached with Tab, but not one that was merely clicked last.
    if (isTabbing || (key !== " " && key !== "Enter")) return;
  }
  event.preventDefault();
}

function build() {
  document.title = `${session.task} · dreamer-play`;
  document.body.className = session.dreams ? "dreaming" : "model-free";
  $("players").hidden = $("controls").inert = session.logged;
  $("task").textContent = session.task;
  $("facts").textContent = session.facts.join(" · ");
  controls = new Controls(session.controls, {
    onTap,
    onEdit: () => ((isEdited = true), choosePlayer("you")),
    onHold: () => (playing ? choosePlayer("you") : draw()),
    onRelease: draw,
  });
  const bars = session.draws > 1 ? "show how often the agent would choose each action as it explores" : "mark the agent's choice";
  $("hint").textContent = `The bars ${bars}. ${session.logged ? "" : controls.hint}`;
  charts = buildCharts(session, goTo);

  const kept = { rate: session.rate, longestDream: 50, ...JSON.parse(localStorage.getItem(session.task)) };
  [$("rate").value, $("longest-dream").value] = [kept.rate, kept.longestDream];
  if (!session.logged && (kept.player === "you" || (kept.player === "dreamer" && session.dreams))) player = kept.player;

  for (const [id, [, command]] of Object.entries(COMMANDS)) $(id).onclick = command;
  for (const button of $("players").querySelectorAll("button")) button.onclick = () => choosePlayer(button.dataset.player);
  $("rate").onchange = $("longest-dream").onchange = keep;
  addEventListener("keydown", (event) => view && onKey(event));
  addEventListener("pointerdown", () => (isTabbing = false));
  addEventListener("keyup", ({ key }) => controls.release(key));
  addEventListener("blur", () => controls.releaseAll());
  addEventListener("redraw", draw);
  document.addEventListener("visibilitychange", () => document.hidden && playing && togglePlaying());
}

// The settings outlast the server. The place holds for this tab, and for the server that has this token.
function keep() {
  localStorage.setItem(session.task, JSON.stringify({ player, rate: $("rate").value, longestDream: $("longest-dream").value }));
  sessionStorage.setItem(location.search, JSON.stringify(place()));
}

// Who plays, and what to press.
function advice() {
  if (session.logged) return `Reality is a held-out episode, with its own actions. ${isOver() ? "It is over: start a new one." : "Press Play to watch."}`;
  if (isOver()) return "The episode is over. Start a new one, or go back and branch.";
  if (!isAtEnd()) return "Act here, or press Branch, to try something else. What you played stays.";
  if (player === "you") return `${PLAYING.you} ${controls.advice(playing)}`;
  return `${PLAYING[player]} ${playing ? "Act" : "Press Play to watch, or act"} to take over: ${controls.ways}.`;
}

// The controls mark the action that leads on from this step. This gives that action, and says whose it is.
function marked() {
  const next = recorded();
  if (next) return [next.action, `Marked: what ${NAMES[next.player]} sent from here.`];
  const action = player === "you" ? controls.next : view.detail.chosen[player];
  return action && !isOver() ? [action, `Marked: what ${NAMES[session.logged ? "logs" : player]} will send.`] : [null, ""];
}

function draw() {
  const { point, detail } = view;
  const message = notice ? `${isOver() ? "The episode is over. " : ""}${notice}` : advice();
  if ($("message").textContent !== message) $("message").textContent = message; // A screen reader reads each change.
  $("play-label").textContent = playing ? "Pause" : isAtEnd() ? "Play" : "Branch";
  $("restart").classList.toggle("primary", isOver());
  const [action, meaning] = marked();
  [$("back").ariaDisabled, $("play").ariaDisabled, $("forward").ariaDisabled] = [step === 0, isOver(), !action];
  for (const button of $("players").querySelectorAll("button")) button.ariaPressed = button.dataset.player === player;
  $("marked").textContent = meaning;
  $("sent").textContent = point.player ? `To get here, ${NAMES[point.player]} sent ${controls.describe(point.action)}.` : "";
  $("notes").replaceChildren(...detail.notes.map((note) => element("li", "", note)));
  controls.draw(detail, action, isOver());
  drawTimeline(session.branches, branch, step, goTo);
  drawFrames(session, detail, point.age);
  drawLatents(detail, point.age);
  const others = session.branches.filter((other) => other !== branch && other.seed === branch.seed);
  const points = awake ? branch.points.with(step, point) : branch.points;
  for (const chart of charts) chart.draw(points, others.map((other) => other.points), step);
  keep();
}

run(() => load(JSON.parse(sessionStorage.getItem(location.search))));
