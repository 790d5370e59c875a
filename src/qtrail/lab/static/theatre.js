// The world's card: a stage for each agent, and what is drawn from them.

/** @import {Account, Parts} from "./protocol.js" */
/** @import {Connection, Film} from "./shapes.js" */
import { byId, html, set, unpack, write } from "./dom.js";
import { accountOf } from "./equation.js";
import { inspection } from "./figures.js";
import { listen } from "./pointing.js";
import { Sheet } from "./sheet.js";
import { icon } from "./sprites.js";
import { Stage, verdict } from "./stage.js";
import { rowOf } from "./values.js";

/** @type {Record<string, string>} */
const TILE_NAMES = { F: "Floor", H: "Hole", "#": "Wall", S: "Start", G: "Goal", M: "Mine", P: "Power" };
const KEYS = {
  "show-exact": "The second, green figures are the exact values, and small pointers the best moves.",
  "show-connections": "Lines are the Brain’s connections. They thicken with permanence.",
  "show-brushes": "Drag on the map to paint it.",
};
const HINT = "Press Step to see an update with its numbers. Tap a cell to inspect it.";

/** @param {string} id */
function isOn(id) {
  return !byId(id).hidden && byId(id).ariaPressed === "true";
}

/** On a phone, what a press brings up may lie below the screen. @param {string} id */
export function bringIntoView(id) {
  byId(id).scrollIntoView({ block: "nearest" });
}

/** @param {Parts["connections"][number]} part @returns {Connection[] | null} */
function connectionsOf(part) {
  if (!part) return null;
  const numbers = unpack(part.rows);
  return Array.from({ length: numbers.length / 6 }, (_, at) => {
    const [state, action, next, permanence, count, reward] = rowOf(numbers, 6, at);
    return { state, action, next_state: next, permanence, count, reward, believed: permanence >= part.believed_from };
  });
}

export class Theatre {
  /** @type {{stage: Stage, sheet: Sheet, holder: HTMLElement, caption: HTMLElement, connections: Connection[] | null}[]} */
  #seats = [];
  #cast = "";
  /** @type {Float64Array | null} */
  #exact = null;
  /** @type {number | null} */
  #selected = null;
  /** @type {number | null} The layer that the user turned to. */
  #page = null;
  #brush = "";
  #showing = 0; // Goes up to stop an animation.
  animating = false;
  hurried = false; // Too fast to follow the robot from layer to layer.

  /** @param {Parts} parts @param {(row: number, column: number, tile: string) => void} paint */
  constructor(parts, paint) {
    this.parts = parts;
    this.pointer = {
      select: (/** @type {number | null} */ state) => this.#select(state),
      isPainting: () => isOn("show-brushes"),
      paint: (/** @type {number} */ row, /** @type {number} */ column) => paint(row, column, this.#brush),
    };
    for (const id of Object.keys(KEYS)) {
      byId(id).onclick = () => {
        byId(id).ariaPressed = String(!isOn(id));
        this.draw();
      };
    }
    byId("inspector-close").onclick = () => this.#select(null);
    byId("layer-back").onclick = () => this.#turn(-1);
    byId("layer-on").onclick = () => this.#turn(1);
    new ResizeObserver(() => this.#seats.forEach(({ stage }) => stage.fitLabels())).observe(byId("stages"));
  }

  /** @param {Partial<Parts>} news */
  update(news) {
    const { parts } = this;
    const cast = JSON.stringify([parts.tab, parts.scenes[0].name, parts.setup.brushes, parts.figures.map(({ name }) => name)]);
    const rebuilt = cast !== this.#cast || "scenes" in news;
    if (rebuilt) this.#build(cast !== this.#cast);
    this.#cast = cast;
    if ("exact" in news) this.#exact = parts.exact && unpack(parts.exact.q);
    this.#seats.forEach((seat, at) => {
      if (rebuilt || news.tables) seat.stage.view.q = unpack(parts.tables[at]);
      if (rebuilt || news.connections) seat.connections = connectionsOf(parts.connections[at]);
      if (!this.animating) seat.stage.state = parts.figures[at].state ?? parts.scenes[at].start;
    });
    this.draw();
    if (rebuilt) for (const { stage } of this.#seats) stage.fitLabels();
  }

  /** @param {boolean} isNewCast If not, only the map has changed. */
  #build(isNewCast) {
    const { scenes, scenes: [scene], figures, setup } = this.parts;
    const hasNewStates = isNewCast || scene.states.length !== this.#seats[0].stage.scene.states.length;
    if (isNewCast) byId("show-brushes").ariaPressed = "false";
    this.#seats = figures.map(({ name }, at) => {
      const stage = new Stage(scenes[at]);
      const { holder, caption } = isNewCast ? { holder: html("div", { class: "holder" }), caption: html("figcaption") } : this.#seats[at];
      if (isNewCast) listen(holder, () => this.#seats[at].stage, this.pointer);
      holder.replaceChildren(stage.element);
      return { stage, sheet: new Sheet(stage, name), holder, caption, connections: null };
    });
    const title = (/** @type {number} */ at) => figures.length > 1 && html("h3", {}, figures[at].name);
    byId("tables").replaceChildren(...this.#seats.map(({ sheet }, at) => html("div", {}, title(at), sheet.element)));
    const sample = setup.has_layouts ? " Training uses a new field each episode. The values are shown on this one." : "";
    write(byId("description"), scene.description + sample);
    write(byId("table-note"), scene.axes.length ? `state (${scene.axes.join(", ").replaceAll("_", " ")})` : "");
    this.stop();
    if (hasNewStates) {
      this.#selected = this.#page = null;
      this.clearStep();
    }
    if (!isNewCast) return;
    byId("stages").replaceChildren(...this.#seats.map(({ holder, caption }, at) => html("figure", {}, title(at), holder, caption)));
    this.#brush = setup.brushes[1] ?? "";
    byId("brushes").replaceChildren(...[...setup.brushes].map((tile) => {
      const button = html("button", { "data-tile": tile }, icon(tile), TILE_NAMES[tile]);
      button.onclick = () => {
        this.#brush = tile;
        this.draw();
      };
      return button;
    }));
  }

  /** A lesson's words assume the tools as a new page has them. */
  resetTools() {
    for (const id of Object.keys(KEYS)) byId(id).ariaPressed = String(id === "show-connections");
    this.#select(null);
  }

  draw() {
    const { scenes: [scene], setup, exact } = this.parts;
    byId("show-exact").hidden = !exact;
    byId("show-connections").hidden = !scene.board || this.#seats.every((seat) => !seat.connections);
    byId("show-brushes").hidden = !setup.brushes || setup.plays_only;
    byId("brushes").hidden = !isOn("show-brushes");
    byId("stages").classList.toggle("painting", isOn("show-brushes"));
    for (const button of byId("brushes").children) button.ariaPressed = String(button.getAttribute("data-tile") === this.#brush);
    for (const { stage, sheet, connections } of this.#seats) {
      const held = this.#selected ?? (this.hurried ? scene.start : null);
      stage.pinned = this.animating ? null : (this.#page ?? (held === null ? null : stage.layerOf(held)));
      stage.show({
        exact: isOn("show-exact") ? this.#exact : null,
        connections: isOn("show-connections") ? connections : null,
        selected: this.#selected,
      });
      sheet.show();
    }
    const keys = Object.entries(KEYS).flatMap(([id, text]) => (isOn(id) ? [text] : []));
    byId("key").hidden = !keys.length;
    write(byId("key"), keys.join(" "));
    byId("layers").hidden = (scene.board?.layers.length ?? 0) < 2;
    write(byId("layer-name"), scene.board?.layers[this.#seats[0].stage.layer] ?? "");
    this.#inspect();
  }

  #inspect() {
    const [{ scenes: [scene], figures }, state] = [this.parts, this.#selected];
    byId("inspector").hidden = state === null;
    if (state === null) return;
    const row = (/** @type {Float64Array} */ q) => rowOf(q, scene.actions.length, state);
    write(byId("inspected"), `State ${scene.states[state]}`);
    if (this.#seats[0].stage.grid?.isPlayed(state) === false) {
      return byId("inspection").replaceChildren(html("p", { class: "muted" }, "Nobody gets to choose here, so there is nothing to learn."));
    }
    byId("inspection").replaceChildren(...this.#seats.map(({ stage, connections }, at) => inspection(
      scene,
      figures.length > 1 ? figures[at].name : null,
      row(stage.view.q),
      this.#exact && row(this.#exact),
      connections?.filter((connection) => connection.state === state) ?? null,
    )));
  }

  /** @param {number | null} state */
  #select(state) {
    const wasClosed = this.#selected === null;
    [this.#selected, this.#page] = [state, null];
    this.draw();
    if (state === null) return;
    for (const { sheet } of this.#seats) sheet.reveal(state);
    if (wasClosed && !isOn("show-brushes")) bringIntoView("inspector");
  }

  /** @param {number} by */
  #turn(by) {
    const { stage } = this.#seats[0];
    const layers = [...new Set(stage.scene.listed.map((state) => stage.layerOf(state)))].sort((one, other) => one - other);
    this.#page = layers.at((layers.indexOf(stage.layer) + by) % layers.length) ?? null;
    this.#selected = null;
    this.draw();
  }

  clearStep() {
    for (const { stage } of this.#seats) stage.view.changed = [];
    byId("update").classList.add("idle");
    byId("equations").replaceChildren(html("p", { class: "muted" }, HINT));
  }

  /** @param {(Account | null)[]} accounts @param {number} duration */
  showStep(accounts, duration) {
    const { scenes: [scene], figures } = this.parts;
    this.#seats.forEach(({ stage }, at) => (stage.view.changed = accounts[at]?.changed ?? []));
    // The cell that changed lies in the layer that the robot was in, which it may just have left.
    const [first] = accounts;
    this.#page = first && accounts.length === 1 ? this.#seats[0].stage.layerOf(first.step.state) : null;
    this.draw();
    this.#page = null;
    byId("update").classList.remove("idle");
    byId("equations").replaceChildren(...accounts.flatMap((account, at) => {
      if (!account) return [];
      this.#seats[at].stage.hop(account.step, duration);
      this.#seats[at].sheet.reveal(account.step.state);
      return [accountOf(account, scene, accounts.length > 1 ? figures[at].name : null)];
    }));
  }

  /** End any animation, and take down its captions. */
  stop() {
    this.#showing++;
    this.animating = false;
    for (const { caption } of this.#seats) write(caption, "");
  }

  /** @param {Film[]} films @param {() => number} duration */
  async animate(films, duration) {
    this.stop();
    const mine = this.#showing;
    this.animating = true;
    await Promise.all(this.#seats.map(async ({ stage, caption }, at) => {
      set(caption, { class: null, role: null });
      const ended = await stage.play(films[at], duration, (_, line) => {
        if (mine !== this.#showing) return false;
        write(caption, line);
        queueMicrotask(() => this.draw());
        return true;
      });
      if (!ended || mine !== this.#showing) return;
      set(caption, { class: "told", role: "status" });
      write(caption, verdict(films[at]));
    }));
    if (mine === this.#showing) this.animating = false;
  }
}
