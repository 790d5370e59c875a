// Joins the session's replies to the parts of the page.

/** @import {Parts, Reply} from "./protocol.js" */
import { Chart } from "./chart.js";
import { Client, IS_STATIC_SITE } from "./client.js";
import { Controls } from "./controls.js";
import { byId, set } from "./dom.js";
import { showFigures } from "./figures.js";
import { offerDownloads, offerFiles, offerInstalling } from "./keeping.js";
import { listLessons, showLesson } from "./lessons.js";
import { dismiss, showStatus, tell } from "./notices.js";
import { Running } from "./running.js";
import { icon } from "./sprites.js";
import { Theatre } from "./theatre.js";

const parts = /** @type {Parts} */ ({});
const client = new Client(show, showStatus);
const theatre = new Theatre(parts, (row, column, tile) => change({ op: "paint", row, column, tile }));
const running = new Running(client, parts, theatre);
const controls = new Controls(parts, (changes) => {
  if (["world", "agent", "rival"].some((key) => key in changes)) running.stop();
  return change({ op: "configure", changes });
});
const chart = new Chart(parts);
let linkTimer = 0;
let linkShownAt = -Infinity;

/** @param {Record<string, unknown>} request */
async function change(request) {
  const reply = await client.ask(request);
  if (reply && !reply.error && byId("message").className === "error") dismiss();
  tell(reply?.result);
}

/** @param {Reply} reply */
function show({ error, parts: news }) {
  Object.assign(parts, news);
  tell(error, true);
  if (news.catalog) listLessons(news.catalog.lessons, startLesson);
  if (news.tab && byId("lessons").hidden) showScreen(parts.tab);
  if (news.setup) {
    // Browsers refuse more than a few changes of address a second, and a slider makes many.
    clearTimeout(linkTimer);
    const wait = linkShownAt + 400 - performance.now();
    if (wait > 0) linkTimer = setTimeout(showLink, wait);
    else showLink();
    showLesson(parts);
    offerDownloads(client, parts);
    set(byId("share"), { disabled: !parts.setup.values.world }); // No link holds a file's own world.
    for (const id of ["train", "step", "run"]) set(byId(id), { disabled: parts.setup.plays_only });
  }
  if (!Object.keys(news).length) return;
  byId("compiling").hidden = !parts.compiling;
  if ("compiling" in news && parts.compiling) awaitCompiler();
  theatre.update(news);
  controls.show();
  showFigures(parts);
  chart.show();
}

function showLink() {
  linkShownAt = performance.now();
  history.replaceState(null, "", `#${parts.setup.link}`);
}

function awaitCompiler() {
  setTimeout(() => parts.compiling && client.ask({ op: "look" }).then(awaitCompiler), 1000);
}

/** @param {string} screen */
function showScreen(screen) {
  byId("lessons").hidden = screen !== "lessons";
  byId("desk").hidden = screen === "lessons";
  byId("desk").classList.toggle("racing", screen === "race");
  for (const name of ["lab", "race", "lessons"]) set(byId(`tab-${name}`), { "aria-current": name === screen ? "page" : null });
}

/** @param {Record<string, unknown>} request */
async function go(request) {
  running.stop();
  dismiss();
  clearTimeout(linkTimer);
  theatre.clearStep();
  await client.ask(request);
  showScreen(parts.tab);
  showLink();
  scrollTo({ top: 0, behavior: "instant" });
}

/** @param {string} link */
function follow(link) {
  return go({ op: "link", link });
}

/** @param {string} link */
function startLesson(link) {
  theatre.resetTools();
  running.resetSpeed();
  follow(link);
}

byId("logo").append(icon("robot"));
for (const tab of ["lab", "race"]) byId(`tab-${tab}`).onclick = () => go({ op: "tab", tab });
byId("tab-lessons").onclick = () => {
  running.stop();
  showScreen("lessons");
};
byId("lesson-close").onclick = () => controls.change({ lesson: null });
byId("forget").onclick = () => client.ask({ op: "forget" });
addEventListener("hashchange", () => follow(location.hash.slice(1)));
offerFiles(client, parts, () => running.stop());
const started = client.ask({ op: "look" });
if (IS_STATIC_SITE) offerInstalling(started);
