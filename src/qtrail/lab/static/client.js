// Requests to the session, one at a time and in order, over a line that may drop.

/** @import {Line} from "./lines.js" */
/** @import {Reply} from "./protocol.js" */
import { pause } from "./dom.js";
import { SocketLine, WorkerLine } from "./lines.js";

export const IS_STATIC_SITE = document.querySelector("link[rel=manifest]") !== null;
const SNAPSHOT = `qtrail-snapshot ${location.pathname}`;
const SLOW = 700;
const RESTING = 1200; // Milliseconds without a change, after which the static site keeps its work.
const WAITS = IS_STATIC_SITE
  ? ["Starting Python on this device. The first visit downloads about 18 MB…", "Working…"]
  : ["Starting. The first time, the solver compiles for some seconds…", "Working. Something new may be compiling…"];

export class Client {
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #open = false;
  #greeted = false;
  #keeping = 0;

  /** @param {(reply: Reply) => void} onReply @param {(status: string) => void} onStatus */
  constructor(onReply, onStatus) {
    this.onReply = onReply;
    this.onStatus = onStatus;
    /** @type {Line} */
    this.line = IS_STATIC_SITE ? new WorkerLine() : new SocketLine(() => this.ask({ op: "look" }));
  }

  /**
   * A request that was lost with the line is not repeated, as it may have been carried out.
   * @param {Record<string, unknown>} request @returns {Promise<Reply | null>}
   */
  ask(request) {
    const asked = this.#queue.then(async () => {
      await this.#connect();
      const reply = await this.#exchange(request).catch(() => null);
      this.#open = reply !== null;
      await this.#connect();
      if (reply) this.onReply(reply);
      if (IS_STATIC_SITE && Object.keys(reply?.parts ?? {}).length) {
        clearTimeout(this.#keeping);
        this.#keeping = setTimeout(() => this.#keep(), RESTING);
      }
      return reply;
    });
    this.#queue = asked.catch(reportError);
    return asked;
  }

  /** A phone reloads a page that was left for a while, and the worker's memory goes with it. */
  async #keep() {
    const snapshot = (await this.ask({ op: "snapshot" }))?.result;
    sessionStorage.removeItem(SNAPSHOT);
    try {
      if (snapshot) sessionStorage.setItem(SNAPSHOT, snapshot);
    } catch {
      // It is larger than the browser allows, and can still be downloaded.
    }
  }

  async #connect() {
    for (let wait = 250; !this.#open; wait = Math.min(2 * wait, IS_STATIC_SITE ? 60_000 : 4000)) {
      let reply;
      try {
        await this.line.open();
        const kept = sessionStorage.getItem(SNAPSHOT) ?? "";
        reply = await this.#exchange({ op: "hello", link: location.hash.slice(1), resume: this.#greeted, kept });
      } catch (failure) {
        this.onStatus(/** @type {Error} */ (failure).message);
        await pause(wait);
        continue;
      }
      this.#open = this.#greeted = true;
      this.onReply({ ...reply, error: reply.error ?? reply.result });
    }
  }

  /** @param {Record<string, unknown>} request @returns {Promise<Reply>} */
  async #exchange(request) {
    const timer = setTimeout(this.onStatus, SLOW, WAITS[Number(this.#greeted)]);
    try {
      const reply = JSON.parse(await this.line.exchange(JSON.stringify(request)));
      this.onStatus("");
      return reply;
    } finally {
      clearTimeout(timer);
    }
  }
}
