// Taking things away: the link, model files, and the static site as an installed app.

/** @import {Parts} from "./protocol.js" */
/** @import {Client} from "./client.js" */
import { byId, bytesOf, html, write } from "./dom.js";
import { tell } from "./notices.js";

/** @param {Client} client @param {Parts} parts @param {() => void} stop */
export function offerFiles(client, parts, stop) {
  const picker = /** @type {HTMLInputElement} */ (byId("file"));
  byId("open").onclick = () => picker.click();
  picker.onchange = () => {
    const file = picker.files?.[0];
    picker.value = "";
    if (!file) return;
    if (file.size > parts.catalog.most_model_bytes) {
      return tell(`The lab opens files of up to ${parts.catalog.most_model_bytes >> 20} MB.`, true);
    }
    const reader = new FileReader();
    reader.onerror = () => tell("That file could not be read.", true);
    reader.onload = async () => {
      stop();
      const model = String(reader.result).split("base64,")[1] ?? "";
      tell((await client.ask({ op: "open", model }))?.result);
    };
    reader.readAsDataURL(file);
  };
  byId("share").onclick = async () => {
    try {
      await navigator.clipboard.writeText(location.href);
      tell("The link is copied.");
    } catch {
      tell(`This browser does not let the page copy. The link is ${location.href}`);
    }
  };
}

/** @param {Client} client @param {Parts} parts */
export function offerDownloads(client, parts) {
  const buttons = parts.figures.map(({ name }, which) => {
    const button = html("button", {}, parts.figures.length > 1 ? `Download ${name}` : "Download");
    button.onclick = async () => {
      const model = (await client.ask({ op: "download", which }))?.result;
      if (!model) return;
      const href = URL.createObjectURL(new Blob([bytesOf(model)], { type: "application/octet-stream" }));
      html("a", { href, download: `${parts.scenes[0].name}-${name}.qtrail` }).click();
      setTimeout(URL.revokeObjectURL, 60_000, href);
    };
    return button;
  });
  byId("downloads").replaceChildren(...buttons);
}

/** Listen from the start, but fetch only once Python has, so that nothing is downloaded twice.
 * @param {Promise<unknown>} started */
export async function offerInstalling(started) {
  const note = byId("offline");
  note.hidden = false;
  addEventListener("beforeinstallprompt", (event) => {
    event.preventDefault();
    byId("install").hidden = false;
    byId("install").onclick = () => {
      byId("install").hidden = true;
      /** @type {Event & {prompt(): void}} */ (event).prompt();
    };
  });
  if (!isSecureContext) {
    return write(note, "It trains on this device. It cannot be installed or used offline, because " +
      "browsers allow that only over HTTPS, and this page came over plain HTTP.");
  }
  write(note, "It trains on this device. Saving it for offline use…");
  await started;
  try {
    const { installing } = await navigator.serviceWorker.register("offline.js");
    await new Promise((resolve, reject) => {
      navigator.serviceWorker.ready.then(resolve);
      installing?.addEventListener("statechange", () => installing.state === "redundant" && reject());
    });
    write(note, "It trains on this device, and is ready to work offline. Add it to your home screen.");
  } catch {
    write(note, "It trains on this device, but this browser would not keep it for offline use.");
  }
}
