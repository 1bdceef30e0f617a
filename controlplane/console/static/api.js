// Calls the REST API.

import { dropKey, session } from "./session.js";

export class Problem extends Error {
  constructor({ detail, code = "", retryable = false, request_id = "" }, retryAfter = 0) {
    super(detail);
    Object.assign(this, { code, retryable, requestID: request_id, retryAfter });
  }
}

// Streams have a keepalive well within this, and no read takes as long.
const longestSilence = 60_000;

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
    if (signal?.reason?.name === "AbortError") throw signal.reason;
    throw unreachable();
  }
  if (response.ok) return response;
  // A proxy may answer in Yurt's place.
  const problem = await response.json().catch(() => null);
  if (problem?.code === "unauthorized" && key === session.key) dropKey("That key no longer works. Sign in with another.");
  throw problem?.code ? new Problem(problem, Number(response.headers.get("Retry-After"))) : unreachable();
}

export async function call(method, route, options) {
  const response = await send(method, route, options);
  return response.status === 204 ? null : response.json();
}

export const get = (route, signal) => call("GET", route, { signal: AbortSignal.any([signal, AbortSignal.timeout(longestSilence)]) });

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

// Yields an "open" event, and then the stream's until it breaks. EventSource cannot send a key.
export async function* readEvents(route, signal, after = "") {
  const hangUp = new AbortController();
  const promptly = (promise) => {
    const timer = setTimeout(() => hangUp.abort(unreachable()), longestSilence);
    return promise.finally(() => clearTimeout(timer));
  };
  try {
    const response = await promptly(send("GET", route, { signal: AbortSignal.any([signal, hangUp.signal]), headers: after ? { "Last-Event-ID": after } : {} }));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    yield { name: "open" };
    for (let rest = ""; ; ) {
      const { value, done } = await promptly(reader.read()).catch(() => ({ value: "", done: true }));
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
    hangUp.abort();
  }
}

export const bytesOf = (output) => (output.base64 ? Uint8Array.from(atob(output.base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(output.text));
