// What one step did: the update, with each symbol above its number.

/** @import {Account, Equation} from "./protocol.js" */
/** @import {Scene} from "./shapes.js" */
import { html, number, signed } from "./dom.js";

const MOST_REWARDS = 4;
const POWERS = "⁰¹²³⁴⁵⁶⁷⁸⁹";

/** @param {string} symbol @param {number} value @param {string} kind */
function term(symbol, value, kind = "") {
  return html("span", { class: `term ${kind}` }, html("small", {}, symbol), html("b", {}, number(value, 4)));
}

/** @param {(string | Element)[]} parts */
function group(...parts) {
  const nodes = parts.map((part, at) => {
    if (typeof part === "string") return html("span", {}, part);
    const followsSign = ["+", "−", "×"].includes(String(parts[at - 1]));
    if (followsSign && part.lastElementChild?.textContent?.startsWith("−")) part.classList.add("bracketed");
    return part;
  });
  return html("span", { class: "group" }, ...nodes);
}

/** @param {number} gamma @param {number} power */
function discount(gamma, power) {
  const raised = power > 1 ? [...String(power)].map((digit) => POWERS[Number(digit)]).join("") : "";
  return term(`γ${raised}`, gamma ** power);
}

/** @param {Equation} update */
function moved({ table, old, alpha, rewards, gamma, future, future_name: next, new: now }) {
  const sum = rewards.reduce((total, reward, at) => total + gamma ** at * reward, 0);
  const paid = rewards.length > MOST_REWARDS
    ? [term(`Σ γᵏ r of ${rewards.length} steps`, sum)]
    : rewards.flatMap((reward, at) => [...(at ? ["+", discount(gamma, at), "×"] : []), term("r", reward)]);
  const cell = `${table}(s,a)`;
  return [
    group(term(`new ${cell}`, now, "result"), "=", term(cell, old), "+", term("α", alpha), "×"),
    group("[", ...paid, "+", discount(gamma, rewards.length), "×", term(next, future), "−", term(cell, old), "]"),
  ];
}

/** @param {NonNullable<Account["connection"]>} connection */
function strengthened({ old, increment, lowest, new: now }) {
  const result = term("new permanence", now, "result");
  if (old === 0) return [group(result, ", for a new connection")];
  const sum = old + increment;
  const bound = sum > 1 ? ", at most 1" : sum < lowest ? `, at least ${lowest}` : "";
  return [group(result, "=", term("permanence", old), "+", term("increment", increment), bound)];
}

/** @param {NonNullable<Account["residual"]>} residual */
function missed({ old, reward, gamma, future }) {
  return [
    group(term("residual", old - reward - gamma * future, "result"), "=", term("Q(s,a)", old), "−"),
    group("[", term("r", reward), "+", discount(gamma, 1), "×", term("max Q(s′,·)", future), "]"),
  ];
}

/** @param {Account} account @param {Scene} scene @param {string | null} title */
export function accountOf(account, scene, title) {
  const { step, equation, connection, residual, changes, cell } = account;
  const ending = account.terminated
    ? "The episode ended, so the future is worth 0."
    : `Now in ${scene.states[step.next_state]}.${account.timed_out ? " Time ran out, but the future still counts." : ""}`;
  const terms = equation ? moved(equation) : connection ? strengthened(connection) : residual ? missed(residual) : [];
  const own = !equation && cell.old !== cell.new ? ` Q(s,a) went from ${number(cell.old, 4)} to ${number(cell.new, 4)}.` : "";
  const marked = changes === 1 ? "The cell that changed is marked." : changes ? `${changes} cells changed.` : "No cell changed.";
  return html(
    "div",
    { class: "account" },
    title && html("h3", {}, title),
    html("p", {}, `In ${scene.states[step.state]} it chose `, html("b", {}, scene.actions[step.action]), ` and got ${signed(step.reward)}. ${ending}`),
    terms.length > 0 && html("div", { class: "equation" }, ...terms),
    html("p", { class: "muted" }, `${account.note}${own} ${marked}`),
  );
}
