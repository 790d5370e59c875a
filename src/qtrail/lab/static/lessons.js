// The list of lessons, and the open lesson's steps.

/** @import {Lesson, Parts} from "./protocol.js" */
import { byId, html, set, write } from "./dom.js";
import { icon } from "./sprites.js";

/** @type {Lesson | undefined} */
let open;
let place = 0;

/** @param {Lesson[]} lessons @param {(link: string) => void} follow */
export function listLessons(lessons, follow) {
  byId("lessons").replaceChildren(...lessons.map((lesson, at) => {
    const start = html("button", { class: "primary", "aria-label": `Start ${lesson.title}` }, "Start");
    start.onclick = () => {
      turn(-place);
      follow(lesson.link);
    };
    return html(
      "section",
      { class: "card" },
      html("div", { class: "art" }, ...lesson.art.map(icon)),
      html("h2", {}, `${at + 1}. ${lesson.title}`),
      html("p", {}, lesson.summary),
      start,
    );
  }));
}

/** @param {Parts} parts */
export function showLesson({ catalog, setup }) {
  const lesson = catalog.lessons.find(({ name }) => name === setup.values.lesson);
  if (lesson?.name !== open?.name) place = 0;
  open = lesson;
  turn(0);
}

/** @param {number} by */
function turn(by) {
  byId("lesson").hidden = !open;
  place += by;
  if (!open) return;
  write(byId("lesson-title"), open.title);
  write(byId("lesson-place"), `${place + 1}/${open.steps.length}`);
  write(byId("lesson-text"), open.steps[place]);
  set(byId("lesson-back"), { disabled: place === 0 });
  set(byId("lesson-on"), { disabled: place === open.steps.length - 1 });
}

byId("lesson-back").onclick = () => turn(-1);
byId("lesson-on").onclick = () => turn(1);
