// The page of an exported policy: it plays episodes that were recorded in Python.

/** @import {Film, Scene} from "./shapes.js" */
import { bars } from "./bars.js";
import { byId, pause, set, unpack, write } from "./dom.js";
import { Stage, verdict } from "./stage.js";
import { rowOf } from "./values.js";

/** @type {{scene: Scene, q: string, films: Film[]}[]} */
const takes = JSON.parse(byId("recording").textContent ?? "");
const episodes = takes.flatMap((take) => take.films.map((film) => ({ take, film })));
const speed = /** @type {HTMLInputElement} */ (byId("speed"));
let episode = 0;
let showing = 0; // Goes up to stop whatever is playing.
let playing = false;

/** @param {{scene: Scene, q: string}} take */
function staged({ scene, q }) {
  const stage = new Stage(scene);
  set(stage.element, { role: "img", "aria-label": `The robot in ${scene.name}` });
  byId("picture").replaceChildren(stage.element);
  stage.show({ q: unpack(q) });
  stage.fitLabels();
  return stage;
}

/** @param {Stage} stage @param {number} state */
function showChoice({ scene, view }, state) {
  write(byId("where"), `Q values in state ${scene.states[state]}`);
  byId("choice").replaceChildren(bars(scene.actions, rowOf(view.q, scene.actions.length, state)));
}

/** @param {boolean} wanted */
async function setPlaying(wanted) {
  const mine = ++showing;
  playing = wanted;
  write(byId("play"), playing ? "Stop" : "Play");
  while (playing && mine === showing) {
    const { take, film } = episodes[episode];
    const stage = staged(take);
    write(byId("episode"), `Episode ${episode + 1} of ${episodes.length}`);
    const ended = await stage.play(film, () => 1000 / speed.valueAsNumber, (step, line) => {
      if (mine !== showing) return false;
      showChoice(stage, step?.state ?? stage.state);
      write(byId("caption"), line);
      return true;
    });
    if (!ended || mine !== showing) return;
    write(byId("caption"), verdict(film));
    await pause(1500);
    if (mine === showing) episode = (episode + 1) % episodes.length;
  }
}

/** @param {number} by */
function skip(by) {
  episode = (episode + by + episodes.length) % episodes.length;
  setPlaying(true);
}

byId("play").onclick = () => setPlaying(!playing);
byId("previous").onclick = () => skip(-1);
byId("next").onclick = () => skip(1);
setPlaying(true);
