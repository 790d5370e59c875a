"""The browser lab: one session class, spoken to over a WebSocket or inside a web worker."""
