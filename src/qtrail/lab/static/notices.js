// Messages to the user. An error stays until it is dismissed or something else is done.

import { byId, write } from "./dom.js";

let timer = 0;

/** @param {string | null | undefined} text @param {boolean} isError */
export function tell(text, isError = false) {
  if (!text) return;
  clearTimeout(timer);
  write(byId("message-text"), text);
  byId("message").className = isError ? "error" : "";
  byId("message").hidden = false;
  if (!isError) timer = setTimeout(dismiss, 3000 + 40 * text.length);
}

export function dismiss() {
  byId("message").hidden = true;
}

/** What the page is waiting for, if anything. @param {string} text */
export function showStatus(text) {
  write(byId("status"), text);
}

byId("dismiss").onclick = dismiss;
