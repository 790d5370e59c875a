// The forms of the parts that lab/session.py sends.

/** @import {Scene, Step} from "./shapes.js" */

/**
 * @typedef {object} Spec
 * @property {string} name
 * @property {string} kind
 * @property {string | null} default
 * @property {string} help
 * @property {number | null} low
 * @property {number | null} high
 * @property {boolean} open_low
 * @property {string[]} choices
 * @property {boolean} is_tiny
 */

/** @typedef {{name: string, summary: string, settings: Spec[]}} Entry */
/** @typedef {{name: string, title: string, summary: string, link: string, art: string[], steps: string[]}} Lesson */
/** @typedef {{worlds: Entry[], agents: Entry[], lessons: Lesson[], most_model_bytes: number}} Catalog */
/** @typedef {{labels: string[], points: string}} Curve */
/** @typedef {Record<string, string | null>} Changes */

/**
 * @typedef {object} Figures
 * @property {string} name
 * @property {number | null} steps
 * @property {number | null} episodes
 * @property {number | null} value
 * @property {number | null} optimum
 * @property {number | null} recent_return
 * @property {number | null} success_rate
 * @property {number | null} loss
 * @property {number | null} state
 * @property {Record<string, number>} levels What alpha and epsilon have decayed to.
 * @property {boolean} [finished]
 * @property {boolean} [has_loss]
 * @property {number} [seconds]
 * @property {number} [watts] What a busy core is assumed to draw.
 * @property {boolean} [uncompiled]
 * @property {number | null} [learning_speed]
 * @property {number | null} [performance]
 * @property {number | null} [episodes_to_target]
 */

/**
 * @typedef {object} Parts
 * @property {Catalog} catalog
 * @property {Scene[]} scenes One for each agent. They differ only on the gem field, or as a maze changes.
 * @property {"lab" | "race"} tab
 * @property {{link: string, values: Record<string, string>, gamma: number, brushes: string, plays_only: boolean, has_success: boolean, has_layouts: boolean}} setup
 * @property {{q: string, optimum: number} | null} exact
 * @property {string[]} tables
 * @property {Figures[]} figures
 * @property {({rows: string, believed_from: number} | null)[]} connections
 * @property {Curve[]} curves
 * @property {Curve[]} earlier
 * @property {boolean} compiling
 */

/**
 * @typedef {object} Equation
 * @property {string} table
 * @property {number} old
 * @property {number} alpha
 * @property {number[]} rewards
 * @property {number} gamma
 * @property {number} future
 * @property {string} future_name
 * @property {number} new
 */

/**
 * @typedef {object} Account What one step did.
 * @property {Step} step
 * @property {boolean} terminated
 * @property {boolean} timed_out
 * @property {Equation} [equation]
 * @property {{old: number, reward: number, gamma: number, future: number}} [residual]
 * @property {{old: number, increment: number, lowest: number, new: number}} [connection]
 * @property {{old: number, new: number}} cell
 * @property {number[][]} changed
 * @property {number} changes
 * @property {string} note
 */

/** @typedef {{result: any, error: string | null, parts: Partial<Parts>}} Reply */

export {};
