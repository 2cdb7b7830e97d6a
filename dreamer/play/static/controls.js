// A person's action: a button for each choice and a slider for each continuous value. Both show the policy too.
//
// One discrete action is a pad, on which each press is a step. Any other is a panel, whose controls stay as they are set.

import { $, SIDES, blank, color, element, figure, shown } from "./drawing.js";

const SYMBOLS = { ArrowUp: "↑", ArrowDown: "↓", ArrowLeft: "←", ArrowRight: "→", " ": "space" };
const AXES = [["ArrowLeft", "ArrowRight"], ["ArrowDown", "ArrowUp"]]; // The keys of the first two sliders.
const isTouch = matchMedia("(pointer: coarse)").matches;

export class Controls {
  #held = new Set(); // Keys, and the index of each button that a pointer holds down.
  #used = new Set(); // The held buttons that have been sent, so that letting go of them is no further tap.
  #taps = []; // The presses that wait for their step.

  constructor({ groups, sliders, idle }, listeners) {
    Object.assign(this, { groups, ranges: sliders, idle, ...listeners, isPad: groups.length === 1 && !sliders.length });
    this.action = this.isPad ? [idle] : Array(groups.length + sliders.length).fill(0);
    this.buttons = groups.map((choices, group) => choices.map((choice, index) => this.#button(choice, group, index)));
    this.sliders = sliders.map((slider, index) => this.#slider(slider, index));
    const panels = this.buttons.map((buttons) => element("div", "choices", ...buttons));
    $("controls").replaceChildren(...panels, element("div", "sliders", ...this.sliders.map(({ node }) => node)));
  }

  get ways() {
    const own = this.sliders.length ? "move a slider" : `${isTouch ? "tap" : "click"} an action`;
    const keys = AXES.flat().some((key) => this.#uses(key)) ? "an arrow key" : this.isPad && "its digit";
    return isTouch || !keys ? own : `${own} or press ${keys}`;
  }

  get hint() {
    if (isTouch || !this.sliders.length) return "";
    return `Holding ← or → pushes the first slider${this.sliders.length > 1 ? ", and ↓ or ↑ the second" : ""}.`;
  }

  advice(playing) {
    if (!this.isPad) return playing ? `To steer, ${this.ways}.` : "Set the controls, then press Step or Play.";
    if (this.idle == null) return `The game waits for you: ${this.ways}.`;
    return playing ? `To steer, ${this.ways}. Hold it to repeat.` : `For one step, ${this.ways}. Play runs on.`;
  }

  // The action for the next step, or null if the game has to wait for one.
  get next() {
    return this.#taps[0] ?? (this.action[0] == null ? null : [...this.action]);
  }

  take() {
    const action = this.next;
    if (!this.#taps.shift()) for (const held of this.#held) this.#used.add(held);
    return action;
  }

  // A press counts even if the key is let go before its step comes. A key that acts by being held needs no repeats.
  queueTap(action, isRepeat) {
    if (!isRepeat || !this.next) this.#taps.push(action);
  }

  forgetTaps() {
    this.#taps = [];
  }

  // Returns whether the key is one of the controls.
  press(key, isRepeat) {
    if (!this.#uses(key)) return false;
    this.#held.add(key);
    const action = this.#follow(key);
    if (action[0] != null) this.onTap(action, isRepeat);
    return true;
  }

  release(key) {
    if (!this.#held.delete(key)) return;
    this.#follow(key);
    this.onRelease();
  }

  releaseAll() {
    for (const key of this.#held) this.release(key);
  }

  describe(action) {
    const parts = action.map((value, part) => this.groups[part]?.[value].name ?? this.#value(part, value));
    return parts.slice(0, 6).join(", ") + (parts.length > 6 ? " and more" : "");
  }

  draw({ policy, legal }, marked, isOver) {
    this.marked = marked ?? this.action;
    this.buttons.forEach((buttons, group) => buttons.forEach((button, index) => {
      button.disabled = isOver || legal?.[group][index] === 0;
      button.ariaPressed = marked?.[group] === index;
      policy.forEach((parts, side) => {
        button.querySelector(`.${SIDES[side]}`).style.width = `${100 * parts[group][index]}%`;
      });
    }));
    this.sliders.forEach(({ input, canvas, output }, index) => {
      const part = this.groups.length + index;
      Object.assign(input, { value: this.marked[part], disabled: isOver });
      output.textContent = input.ariaValueText = marked ? this.#value(part, marked[part]) : "";
      histograms(blank(canvas), policy.map((parts) => parts[part]));
    });
  }

  // A slider's position as the environment gets it.
  #value(part, position) {
    const { low, high } = this.ranges[part - this.groups.length];
    return shown(low + ((position + 1) / 2) * (high - low), high - low);
  }

  #uses(key) {
    if (!this.isPad) return AXES.slice(0, this.sliders.length).flat().includes(key);
    return /^\d$/.test(key) ? key < this.groups[0].length : this.groups[0].some(({ keys }) => keys.includes(key));
  }

  // Works out what the held keys stand for, now that `key` has gone down or up.
  #follow(key) {
    if (!this.isPad) {
      const axis = AXES.findIndex((keys) => keys.includes(key));
      this.action[this.groups.length + axis] = this.#held.has(AXES[axis][1]) - this.#held.has(AXES[axis][0]);
      return [...this.action];
    }
    // The choice that uses the most of the held keys wins, and of equals the one with the newest key.
    const scores = this.groups[0].map(({ keys }, index) => {
      const own = [keys, [String(index)], [index]].find((each) => each.length && each.every((one) => this.#held.has(one)));
      return own ? own.length + own.includes(key) / 2 : 0;
    });
    const choice = Math.max(...scores) ? scores.indexOf(Math.max(...scores)) : this.idle;
    if (this.idle != null) this.action = [choice];
    return [choice];
  }

  // The other controls stay where they are shown, even if that is where the agent put them.
  #edit(part, value) {
    this.action = this.marked.with(part, value);
    this.onEdit();
  }

  #button({ name, keys }, group, index) {
    const symbols = keys.map((key) => SYMBOLS[key]).join(" ");
    const isJoystick = this.groups[group].some((choice) => choice.keys.length > 1); // DOWNRIGHTFIRE would not fit.
    const label = element("span", "", isJoystick && symbols ? symbols.replace("space", "fire") : name.replaceAll("_", " "));
    const shortcut = symbols || (this.isPad && index < 10 && name !== String(index) ? String(index) : "");
    if (shortcut && (!isJoystick || symbols === "space")) label.append(" ", element("kbd", "", shortcut));
    const button = element("button", "", label, element("i", "dream needs-dream"), element("i", "real"));
    button.title = button.ariaLabel = name;
    if (!this.isPad) return Object.assign(button, { onclick: () => this.#edit(group, index) });

    button.onclick = () => this.#used.delete(index) || this.onTap([index], false);
    if (this.idle == null) return button;
    button.onpointerdown = () => {
      this.#used.delete(index);
      this.#held.add(index);
      this.#follow(index);
      this.onHold();
    };
    button.onpointerup = button.onpointerleave = button.onpointercancel = () => this.release(index);
    button.oncontextmenu = () => false; // A long touch would open the menu.
    return button;
  }

  #slider({ name }, index) {
    const [canvas, output] = [element("canvas", ""), element("output", "")];
    const input = Object.assign(element("input", ""), { type: "range", min: -1, max: 1, step: 0.01, ariaLabel: name });
    input.oninput = () => this.#edit(this.groups.length + index, Number(input.value));
    return { input, canvas, output, node: figure("slider", name, "", element("div", "", canvas, input), output) };
  }
}

// The two sides share each bin, with the dream on the left.
function histograms({ pen, width, height }, sides) {
  const tallest = Math.max(...sides.flat());
  const across = width / sides[0].length;
  const bar = (across - 1) / sides.length;
  sides.forEach((shares, side) => {
    pen.fillStyle = color(SIDES[side]);
    const offset = (sides.length - 1 - side) * bar;
    shares.forEach((share, bin) => pen.fillRect(bin * across + offset, height, bar, (-height * share) / tallest));
  });
}
