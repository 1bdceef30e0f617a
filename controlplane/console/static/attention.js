// Says when anybody is looking. A hidden tab asks for nothing: a browser has only six
// connections to a server, and the console's calls count against the project's rate limit.

// Reading a guest keeps its sandbox from going idle, so that stops sooner.
const absentAfter = 10 * 60_000;

const changes = new EventTarget();
let lastInput = Date.now();

export const visible = () => !document.hidden;
export const attended = () => visible() && Date.now() - lastInput < absentAfter;

const announce = () => changes.dispatchEvent(new Event("change"));
for (const name of ["keydown", "pointerdown", "pointermove", "wheel", "visibilitychange"]) {
  document.addEventListener(name, () => {
    const returned = !attended();
    lastInput = Date.now();
    if (returned || name === "visibilitychange") announce();
  }, { passive: true, capture: true });
}
setInterval(announce, 10_000);

// Resolves once condition holds, or signal aborts.
export function until(condition, signal) {
  return new Promise((resolve) => {
    const check = () => {
      if (!condition() && !signal.aborted) return;
      changes.removeEventListener("change", check);
      signal.removeEventListener("abort", check);
      resolve(null);
    };
    changes.addEventListener("change", check);
    signal.addEventListener("abort", check);
    check();
  });
}

export function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve(null);
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}
