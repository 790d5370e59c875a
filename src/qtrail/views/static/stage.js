// A world's picture, with the robot that walks on it.

/** @import {Film, Picture, Scene, Step, View} from "./shapes.js" */
import { html, number, pause, signed, svg } from "./dom.js";
import { GraphPicture } from "./graph.js";
import { CELL, GridPicture } from "./grid.js";
import { sprite } from "./sprites.js";

const STILL = matchMedia("(prefers-reduced-motion: reduce)");
const SMALLEST_LABELLED_CELL = 34; // Pixels.
const LABEL_PIXELS = 11;

export class Stage {
  /** @param {Scene} scene */
  constructor(scene) {
    this.scene = scene;
    this.grid = scene.board && new GridPicture(scene, scene.board);
    /** @type {Picture | null} */
    this.picture = this.grid ?? (scene.graph && new GraphPicture(scene, scene.graph));
    this.robot = svg("g", { class: "robot" }, sprite("robot"));
    this.picture?.element.append(this.robot);
    const nothing = html("p", { class: "muted" }, "This world has no map, and too many states to draw.");
    this.element = html("div", { class: "stage" }, this.picture?.element ?? nothing);
    this.state = scene.start;
    /** @type {number | null} The layer to show instead of the robot's own. */
    this.pinned = null;
    /** @type {Omit<View, "layer">} */
    this.view = { q: new Float64Array(), exact: null, selected: null, changed: [], connections: null };
  }

  /** @param {number} state */
  layerOf(state) {
    return this.grid?.places.get(state)?.[0] ?? 0;
  }

  get layer() {
    return this.pinned ?? this.layerOf(this.state);
  }

  /** @param {Partial<View>} changes */
  show(changes = {}) {
    Object.assign(this.view, changes);
    this.picture?.show({ ...this.view, layer: this.layer });
    this.robot.style.transform = this.#pose(this.state);
    this.robot.classList.toggle("elsewhere", this.layer !== this.layerOf(this.state));
  }

  /** Keep a grid's numbers readable at its size on the screen, or leave them out. */
  fitLabels() {
    if (!this.grid) return;
    const { element, columns } = this.grid;
    const pixels = element.getBoundingClientRect().width / columns;
    this.grid.isDense = element.classList.toggle("dense", pixels < SMALLEST_LABELLED_CELL);
    this.robot.style.transform = this.#pose(this.state);
    element.style.setProperty("--value-size", `${Math.min(Math.max((LABEL_PIXELS * CELL) / pixels, 15), 25)}px`);
  }

  /** @param {number} state @param {number} lift */
  #pose(state, lift = 0) {
    const [x, y] = this.picture?.centre(state) ?? [0, 0];
    return `translate(${x}px, ${y - lift}px) scale(${this.picture?.robotSize ?? 1})`;
  }

  /** Show one step, and its reward floating up. @param {Step} step @param {number} duration */
  hop(step, duration) {
    this.state = step.next_state;
    this.show();
    if (!this.picture) return;
    const [from, to] = [this.#pose(step.state), this.#pose(step.next_state)];
    const poses = from === to ? [from, this.#pose(step.state, 16), to] : [from, to];
    if (!STILL.matches) {
      this.robot.animate({ transform: poses }, { duration: 0.7 * duration, easing: "ease-in-out" });
    }
    if (step.reward === 0) return;
    const [x, y] = this.picture.centre(step.next_state);
    const label = svg("text", { x: x + 24, y: y - 14, class: "reward" }, signed(step.reward));
    this.picture.element.append(label);
    const rise = { opacity: [0, 1, 1, 0], translate: ["0 0", STILL.matches ? "0 0" : "0 -22px"] };
    label.animate(rise, { duration: Math.max(1.8 * duration, 300) }).onfinish = () => label.remove();
  }

  /**
   * Returns whether it played to the end.
   * @param {Film} film @param {() => number} duration Of a step.
   * @param {(step: Step | null, line: string) => boolean} goOn Asked before each step.
   */
  async play(film, duration, goOn) {
    let total = 0;
    [this.state, this.pinned] = [film.steps[0].state, null];
    this.show();
    goOn(null, "A test episode.");
    for (const step of film.steps) {
      await pause(duration());
      total += step.reward;
      const line = `${this.scene.actions[step.action]}: ${signed(step.reward)}. Return ${number(total, 4)}.`;
      if (!goOn(step, line)) return false;
      this.hop(step, duration());
    }
    await pause(duration());
    return true;
  }
}

/** How an episode went, in a line. @param {Film} film */
export function verdict(film) {
  const steps = `${film.steps.length} step${film.steps.length === 1 ? "" : "s"}`;
  const ending = film.succeeded ? "Success" : film.timed_out ? "Cut off" : film.succeeded === null ? "Ended" : "Failed";
  return `${ending} after ${steps}. Return ${number(film.return, 4)}.`;
}
