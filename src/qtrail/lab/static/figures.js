// The numbers under the world, a race's metrics, and the inspector of one cell.

/** @import {Figures, Parts} from "./protocol.js" */
/** @import {Connection, Scene} from "./shapes.js" */
import { bars } from "./bars.js";
import { byId, html, number, signed, write } from "./dom.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | null | undefined} value */
function count(value) {
  return value == null ? "–" : (value < 1e5 ? whole : short).format(value);
}

/** @param {number | null} share */
function percent(share) {
  return share === null ? "–" : `${(100 * share).toFixed(1)}%`;
}

/** @param {number} amount @param {string} unit */
function measured(amount, unit) {
  return amount < 1 ? `${number(1000 * amount)} m${unit}` : `${number(amount)} ${unit}`;
}

/** With a model, no value means that the greedy policy never ends. @param {Parts} parts @param {Figures} figures */
function worth(parts, { value }) {
  return value === null && parts.exact ? "−∞" : number(value, 4);
}

/** @param {Parts} parts */
export function showFigures(parts) {
  const { figures, exact, tab } = parts;
  byId("figures").hidden = tab === "race";
  byId("metrics").hidden = tab !== "race";
  if (tab === "race") return showMetrics(parts);
  const [now] = figures;
  const reached = exact && now.value !== null && exact.optimum - now.value <= 1e-9 * Math.abs(exact.optimum);
  const judged = exact
    ? [["Mean return", worth(parts, now), reached ? "reached" : ""], ["Best possible", number(exact.optimum, 4), "exact"]]
    : [["Recent return", number(now.recent_return), ""], ["Success", percent(now.success_rate), ""]];
  const cells = [["Steps", count(now.steps), ""], ["Episodes", count(now.episodes), ""], ...judged];
  if (now.has_loss) cells.push(["Loss", number(now.loss, 2), ""]);
  byId("figures").replaceChildren(...cells.map(([name, value, kind]) =>
    html("div", { class: kind }, html("dt", {}, name), html("dd", { "data-figure": name }, value))));
}

/** @param {Parts} parts */
function showMetrics(parts) {
  /** @type {[string, (figures: Figures) => string][]} */
  const rows = [
    ["Episodes", (each) => count(each.episodes)],
    ["Success rate", (each) => percent(each.success_rate)],
    ["First at 80%", (each) => count(each.episodes_to_target)],
    ["Performance", (each) => number(each.performance)],
    ["Training time", (each) => measured(each.seconds ?? 0, "s")],
    ["Learning speed", (each) => number(each.learning_speed)],
    ["Energy (est.)", (each) => measured((each.seconds ?? 0) * (each.watts ?? 0), "J")],
    ["Mean return", (each) => worth(parts, each)],
  ];
  if (parts.figures.some((each) => each.has_loss)) rows.push(["Loss", (each) => number(each.loss)]);
  byId("metrics-table").replaceChildren(
    html("tr", {}, html("td"), ...parts.figures.map(({ name }) => html("th", { scope: "col" }, name))),
    ...rows.map(([name, read]) => html(
      "tr",
      { "data-figure": name },
      html("th", { scope: "row" }, name),
      ...parts.figures.map((each) => html("td", {}, read(each))),
    )),
  );
  const best = parts.exact ? ` The best possible mean return is ${number(parts.exact.optimum, 4)}.` : "";
  const slow = parts.figures.some((each) => each.uncompiled) ? " These times include uncompiled steps." : "";
  write(byId("metrics-note"), `First at 80% is the episode by which 16 of 20 had succeeded. Performance is success percent per episode. Learning speed is success per minute. Energy is not measured: it is the time at an assumed ${parts.figures[0].watts} W.${best}${slow}`);
}

/**
 * @param {Scene} scene @param {string | null} title @param {Float64Array} row
 * @param {Float64Array | null} exact @param {Connection[] | null} connections
 */
export function inspection(scene, title, row, exact, connections) {
  const headings = ["connection", "reward", "seen", "permanence"].map((text) => html("th", {}, text));
  const lines = (connections ?? []).map((each) => html(
    "tr",
    {},
    html("td", {}, `${scene.actions[each.action]} → ${scene.states[each.next_state]}`),
    ...[signed(each.reward), count(each.count), each.permanence.toFixed(2)].map((text) => html("td", {}, text)),
  ));
  const table = html("div", { class: "sheet" }, html("table", {}, html("tr", {}, ...headings), ...lines));
  return html(
    "div",
    { class: "account" },
    title && html("h3", {}, title),
    bars(scene.actions, row, exact),
    connections && (lines.length ? table : html("p", { class: "muted" }, "It has no connections from here yet.")),
  );
}
