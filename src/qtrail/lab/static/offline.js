// The static site's service worker. It keeps one whole version of the site, for use with no network.

const service = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// Sites under one host, as on GitHub Pages, share their caches. So the name holds the path.
const PREFIX = `qtrail ${service.registration.scope} `;
const CACHE = `${PREFIX}{version}`;

async function keepSite() {
  /** @type {{files: string[]}} */
  const { files } = await (await fetch("site.json", { cache: "no-cache" })).json();
  const cache = await caches.open(CACHE);
  await cache.addAll(["./", ...files].map((name) => new Request(name, { cache: "no-cache" })));
  await service.skipWaiting();
}

async function dropOlderVersions() {
  const older = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
}

/** @param {Request} request */
async function answer(request) {
  return (await caches.match(request, { cacheName: CACHE, ignoreSearch: true })) ?? fetch(request);
}

service.addEventListener("install", (event) => event.waitUntil(keepSite()));
service.addEventListener("activate", (event) => event.waitUntil(dropOlderVersions()));
service.addEventListener("fetch", (event) => event.respondWith(answer(event.request)));
