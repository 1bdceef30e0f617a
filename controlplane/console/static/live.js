// Keeps what a page shows current.

import { readEvents } from "./api.js";
import { sleep, until, visible } from "./attention.js";
import { h, patch } from "./dom.js";
import { failure } from "./widgets.js";

// Bounds the calls that a busy project's events can cause.
const shortestRest = 500;

// Fires "sandbox" at each change of a sandbox's state, with no detail if some may have been missed.
export const project = new EventTarget();

// A stream is tried again after these too. The next try with a key that has ended signs out.
const passing = ["sandbox_paused", "sandbox_suspended", "sandbox_not_running", "internal", "unauthorized"];

const restAfter = (error, usual) => Math.max(usual, (error?.retryAfter ?? 0) * 1000);

// Passes on a stream's events for as long as watching holds, and resumes it after a break.
// It returns at an exit event. onError gets each failure, and null once it has passed.
export async function follow(route, signal, { onEvent, onError, watching = visible, resumes = true }) {
  for (let after = ""; !signal.aborted; ) {
    await until(watching, signal);
    const stop = new AbortController();
    const connection = AbortSignal.any([signal, stop.signal]);
    until(() => !watching(), connection).then(() => stop.abort());
    try {
      for await (const event of readEvents(route, connection, after)) {
        if (resumes) after = event.id ?? after;
        if (event.name === "open") onError(null);
        else onEvent(event);
        if (event.name === "exit") return;
      }
    } catch (error) {
      if (connection.aborted) continue;
      onError(error);
      if (!error.retryable && !passing.includes(error.code)) return;
      await sleep(restAfter(error, 2000), signal);
    } finally {
      stop.abort();
    }
  }
}

export function followProject(signal, onError) {
  // Pages read the state itself at each event, so the ones that were missed are not needed.
  const onEvent = ({ name, data }) => project.dispatchEvent(new CustomEvent("sandbox", { detail: name === "sandbox" ? data : null }));
  return follow("/events", signal, { onEvent, onError, resumes: false });
}

// Shows render(await load()), again every so often and after each event that concerns it.
// A failure is shown above what was last known.
export function live(signal, { load, render, every = 15_000, concerns = undefined, watching = visible }) {
  const element = h("div", { class: "live" }, h("p", { class: "quiet" }, "Loading…"));
  let value, error, waiting = new AbortController();
  const redraw = () => patch(element, error && failure(error, value !== undefined), value !== undefined && render(value));
  const refresh = () => waiting.abort();
  if (concerns) {
    project.addEventListener("sandbox", (/** @type {CustomEvent} */ { detail }) => (!detail || concerns(detail)) && refresh(), { signal });
  }
  (async () => {
    while (!signal.aborted) {
      waiting = new AbortController();
      try {
        [value, error] = [await load(), null];
      } catch (cause) {
        error = cause;
      }
      if (signal.aborted) return;
      redraw();
      await Promise.all([sleep(restAfter(error, shortestRest), signal), sleep(error ? 3000 : every, AbortSignal.any([signal, waiting.signal]))]);
      await until(watching, signal);
    }
  })();
  return { element, refresh, redraw };
}
