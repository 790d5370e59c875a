// The live Q-table.

/** @import {Stage} from "./stage.js" */
import { brief, html, set, write } from "./dom.js";
import { heat, preferredOf, rowOf, scaleOf } from "./values.js";

const MOST_LISTED = 40; // With more states, only those of the layer on show are listed.
const MOST_FITTED = 26; // Letters in all the actions' names. With more, the table scrolls.
const ROW_HEIGHT = 30;
const ROWS_IN_VIEW = 14;

export class Sheet {
  /** @type {number[]} */
  #states = [];
  #layer = -1;
  #body = html("tbody");
  #top = 0;

  /** @param {Stage} stage @param {string} name */
  constructor(stage, name) {
    this.stage = stage;
    const headings = ["state", ...stage.scene.actions].map((text) => html("th", { scope: "col", title: text }, text));
    this.element = html(
      "div",
      { class: "sheet", tabindex: 0, role: "region", "aria-label": `Q-table of ${name}` },
      html("table", { class: stage.scene.actions.join("").length <= MOST_FITTED ? "fitted" : null }, html("thead", {}, html("tr", {}, ...headings)), this.#body),
    );
    this.element.onscroll = () => {
      this.#top = this.element.scrollTop;
      this.show();
    };
  }

  /** @param {number} state */
  reveal(state) {
    this.show();
    const top = this.#states.indexOf(state) * ROW_HEIGHT;
    if (top >= 0 && (top < this.#top || top > this.#top + 9 * ROW_HEIGHT)) this.element.scrollTop = top - 4 * ROW_HEIGHT;
  }

  #list() {
    const { stage } = this;
    const { listed, states, actions } = stage.scene;
    const layer = listed.length > MOST_LISTED ? stage.layer : 0;
    if (layer === this.#layer) return;
    this.#layer = layer;
    const played = listed.filter((state) => stage.grid?.isPlayed(state) ?? true);
    this.#states = played
      .filter((state) => listed.length <= MOST_LISTED || stage.layerOf(state) === layer)
      .sort((one, other) => stage.layerOf(one) - stage.layerOf(other));
    this.#body.replaceChildren(...this.#states.map((state) => html(
      "tr",
      {},
      html("th", { scope: "row", title: states[state] }, states[state]),
      ...actions.map(() => html("td", {}, html("span"), html("small"))),
    )));
  }

  /** Only the rows in view are brought up to date, which keeps full speed smooth. */
  show() {
    this.#list();
    const { view, scene, state: here } = this.stage;
    const width = scene.actions.length;
    const scale = scaleOf(this.#states.flatMap((state) => [...rowOf(view.q, width, state)]));
    const changed = new Set(view.changed.map(([state, action]) => state * width + action));
    const first = Math.max(Math.floor(this.#top / ROW_HEIGHT) - 1, 0);
    const count = this.#states.length > MOST_LISTED ? ROWS_IN_VIEW + 2 : Infinity;
    for (let at = count < Infinity ? first : 0; at < Math.min(first + count, this.#states.length); at++) {
      const [state, line] = [this.#states[at], this.#body.rows[at]];
      const row = rowOf(view.q, width, state);
      const best = preferredOf(row);
      set(line, { class: state === here ? "here" : null });
      row.forEach((value, action) => {
        const [cell, legal] = [line.cells[action + 1], value > -Infinity];
        write(cell.children[0], legal ? brief(value) : "·");
        write(cell.children[1], legal && view.exact ? brief(view.exact[state * width + action]) : "");
        set(cell, { class: `${best.includes(action) ? "best" : ""} ${changed.has(state * width + action) ? "changed" : ""}` });
        cell.style.background = heat(value, scale);
      });
    }
  }
}
