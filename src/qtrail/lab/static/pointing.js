// Pointing at a picture with a finger, a mouse or the arrow keys.

/** @import {Stage} from "./stage.js" */
import { set } from "./dom.js";
import { CELL } from "./grid.js";

/** @type {Record<string, number[]>} */
const ARROW_KEYS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/**
 * @typedef {object} Pointer
 * @property {(state: number | null) => void} select
 * @property {() => boolean} isPainting
 * @property {(row: number, column: number) => void} paint
 */

/** The cell under a pointer. @param {Stage} stage @param {MouseEvent} event */
function cellAt({ grid }, event) {
  if (!grid) return null;
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(grid.element.getScreenCTM()?.inverse());
  const [row, column] = [point.y, point.x].map((along) => Math.floor(along / CELL));
  return row >= 0 && row < grid.rows && column >= 0 && column < grid.columns ? [row, column] : null;
}

/**
 * Listens on `holder`, which outlives the stage: painting replaces the stage in mid-stroke.
 * @param {HTMLElement} holder @param {() => Stage} current @param {Pointer} pointer
 */
export function listen(holder, current, pointer) {
  /** @type {string | null} The cell last painted in this stroke. */
  let stroke = null;
  const paintAt = (/** @type {PointerEvent} */ event) => {
    const cell = cellAt(current(), event);
    if (stroke === null || !cell || String(cell) === stroke) return;
    stroke = String(cell);
    pointer.paint(cell[0], cell[1]);
  };
  set(holder, { tabindex: 0, role: "application", "aria-label": "The world. Arrow keys inspect it, and Enter paints." });
  holder.onpointerdown = (event) => {
    if (!pointer.isPainting()) return;
    holder.setPointerCapture(event.pointerId);
    stroke = "";
    paintAt(event);
  };
  holder.onpointermove = paintAt;
  holder.onpointerup = holder.onpointercancel = () => (stroke = null);
  holder.onclick = (event) => {
    if (pointer.isPainting()) return;
    const stage = current();
    const cell = cellAt(stage, event);
    const node = /** @type {Element} */ (event.target).closest("[data-state]")?.getAttribute("data-state");
    const state = cell ? stage.scene.board?.states[stage.layer][cell[0]][cell[1]] : node && Number(node);
    if (typeof state === "number") pointer.select(state === stage.view.selected ? null : state);
  };
  holder.onkeydown = (event) => {
    const { grid, scene, view, state: robot, layer } = current();
    const [down, right] = ARROW_KEYS[event.key] ?? [0, 0];
    const from = view.selected ?? robot;
    const [, row, column] = grid?.places.get(from) ?? [0, 0, 0];
    if (event.key === "Enter" && pointer.isPainting()) pointer.paint(row, column);
    else if (event.key === "Escape") pointer.select(null);
    else if (!down && !right) return;
    else if (view.selected === null) pointer.select(from);
    else if (grid) pointer.select(grid.board.states[layer][row + down]?.[column + right] ?? from);
    else pointer.select((from + down + right + scene.states.length) % scene.states.length);
    event.preventDefault();
  };
}
