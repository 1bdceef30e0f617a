// A terminal in a sandbox, over a command's WebSocket.

import { action } from "../actions.js";
import { apiURL, call, get, path } from "../api.js";
import { attended, sleep, until } from "../attention.js";
import { h, patch } from "../dom.js";
import { live } from "../live.js";
import { session } from "../session.js";
import { Terminal } from "../terminal/view.js";
import { ago, badge, code, empty, failure, link, quiet, table } from "../widgets.js";
import { commandLine, outcome } from "./commands.js";

// A socket cannot be slowed, so one that is this far ahead is closed, and opened again where it left off.
const longestBacklog = 1 << 20;

export function terminalTab({ id, item, signal }) {
  const route = path`/sandboxes/${id}/commands`;
  const place = h("div");
  const open = async () => {
    const terminal = new Terminal(signal);
    const status = h("div", { class: "caption" });
    const before = [...place.childNodes];
    place.replaceChildren(...frame(terminal, status));
    try {
      const command = await call("POST", route, { body: { terminal: terminal.fit(), background: true } });
      if (signal.aborted) return;
      history.replaceState(null, "", path`#/sandboxes/${id}/terminal/${command.id}`);
      attach(command.id, terminal, status);
    } catch (error) {
      place.replaceChildren(...before);
      throw error;
    }
  };
  const opener = () => action("Open a terminal", open, { class: "primary" });
  const frame = (terminal, status) => [status, terminal.element, h("p", { class: "quiet" }, "F6 moves the focus out of the terminal. Leaving this page leaves its shell running.")];

  const attach = async (command, terminal, status) => {
    const progress = { offset: 0 };
    terminal.focus();
    while (!signal.aborted) {
      try {
        // A socket cannot say why it was refused.
        await get(route + path`/${command}?wake=false`, signal);
        const ended = await converse(route + path`/${command}/socket`, terminal, progress, signal, () => patch(status, badge("connected", "good")));
        if (ended) return patch(status, "The shell has ended", outcome(ended), opener());
        patch(status, badge(attended() ? "reconnecting" : "detached while you are away"));
      } catch (error) {
        const gone = error.code === "command_not_found";
        patch(status, failure(error), gone && opener());
        if (gone) return;
      }
      do await sleep(1000, signal);
      while (terminal.backlog > 0 && !signal.aborted);
      await until(attended, signal);
    }
  };

  if (item) {
    const [terminal, status] = [new Terminal(signal, { replaying: true }), h("div", { class: "caption" })];
    place.append(...frame(terminal, status));
    // Once it is on the page, and has a size.
    setTimeout(attach, 0, item, terminal, status);
    return place;
  }
  const running = live(signal, {
    watching: () => attended() && running.element.isConnected,
    load: async () => (await get(`${route}?wake=false`, signal)).items.filter((command) => command.running && command.terminal),
    render: (terminals) => terminals.length > 0 && table("Open terminals", terminals, (command) => command.id, {
      "Already open": (command) => link(path`/sandboxes/${id}/terminal/${command.id}`, code(commandLine(command))),
      Started: (command) => quiet(ago(command.started_at)),
    }),
  });
  place.append(empty("A shell inside this sandbox", `It is the same as \`yurt shell ${id}\`.`, opener()), running.element);
  return place;
}

// Resolves when the socket closes, with the command if that has ended.
function converse(route, terminal, progress, signal, onOpen) {
  const url = apiURL(`${route}?wake=false&offset=${progress.offset}`);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url, ["yurt", `yurt.key.${session.key}`]);
  const closed = new AbortController();
  const resize = (size) => socket.send(JSON.stringify({ type: "resize", ...size }));
  let ended = null;
  socket.binaryType = "arraybuffer";
  socket.addEventListener("open", () => {
    terminal.connect({ input: (text) => socket.send(new TextEncoder().encode(text)), resize });
    resize(terminal.fit());
    onOpen();
  });
  socket.addEventListener("message", ({ data }) => {
    if (typeof data !== "string") {
      progress.offset += data.byteLength;
      terminal.write(new Uint8Array(data));
      return terminal.backlog > longestBacklog && socket.close();
    }
    const message = JSON.parse(data);
    progress.offset += message.lost_bytes ?? 0;
    if (message.type === "exit") ended = message.command;
  });
  until(() => !attended(), AbortSignal.any([signal, closed.signal])).then(() => socket.close());
  return new Promise((resolve) => socket.addEventListener("close", () => {
    closed.abort();
    terminal.connect(null);
    resolve(ended);
  }));
}
