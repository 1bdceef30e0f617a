// Calls the REST API.

import { session, signOut } from "./session.js";

export class Problem extends Error {
  constructor({ detail, code = "", retryable = false, request_id = "" }, retryAfter = 0) {
    super(detail);
    Object.assign(this, { code, retryable, requestID: request_id, retryAfter });
  }
}

const unreachable = () => new Problem({ detail: "The control plane does not answer. On its machine, `yurt status` says why.", retryable: true });

// A template tag for a path, which escapes what goes into it.
export function path(texts, ...values) {
  return String.raw(texts, ...values.map(encodeURIComponent));
}

// Leaves out the parameters that are empty.
export function withQuery(route, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== ""));
  return query.size ? `${route}?${query}` : route;
}

export const apiURL = (route) => new URL(`api/v1${route}`, document.baseURI);

async function send(method, route, { body = undefined, signal = undefined, headers = {}, key = session.key } = {}) {
  let response;
  try {
    const authorized = { ...headers, Authorization: `Bearer ${key}` };
    response = await fetch(apiURL(route), { method, signal, headers: authorized, body: JSON.stringify(body), cache: "no-store" });
  } catch {
    signal?.throwIfAborted();
    throw unreachable();
  }
  if (response.ok) return response;
  // A proxy may answer in Yurt's place.
  const problem = await response.json().catch(() => null);
  if (problem?.code === "unauthorized" && key === session.key) signOut("That key no longer works. Sign in with another.");
  throw problem?.code ? new Problem(problem, Number(response.headers.get("Retry-After"))) : unreachable();
}

export async function call(method, route, options) {
  const response = await send(method, route, options);
  return response.status === 204 ? null : response.json();
}

export const get = (route, signal) => call("GET", route, { signal });

// Reads the first pages of a list.
export async function getPages(route, parameters, pages, signal) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(withQuery(route, { ...parameters, cursor }), signal);
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && --pages > 0);
  return { items, more: Boolean(cursor) };
}

// Yields a stream's events until the server ends it. EventSource cannot send a key.
export async function* readEvents(route, signal, after = "") {
  const response = await send("GET", route, { signal, headers: after ? { "Last-Event-ID": after } : {} });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read().catch(() => ({ value: "", done: true }));
      signal.throwIfAborted();
      if (done) throw unreachable();
      const blocks = (rest + value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        const { id, event, data } = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
        if (event === "error") throw new Problem(JSON.parse(data));
        if (event) yield { id, name: event, data: JSON.parse(data) };
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

export const bytesOf = (output) => (output.base64 ? Uint8Array.from(atob(output.base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(output.text));
