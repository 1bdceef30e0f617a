// A sandbox's commands, and the output of one.

import { action, form } from "../actions.js";
import { bytesOf, call, get, path } from "../api.js";
import { attended } from "../attention.js";
import { h, patch } from "../dom.js";
import { bytes, duration } from "../format.js";
import { follow, live } from "../live.js";
import { Log } from "../terminal/log.js";
import { ago, badge, code, empty, failure, field, link, quiet } from "../widgets.js";

export function outcome({ running, reason, exit_code, signal }) {
  if (running) return badge("running", "busy");
  if (reason === "exited") return badge(`exit ${exit_code}`, exit_code === 0 ? "good" : "bad");
  return badge(reason === "signal" ? signal : reason, "bad");
}

// The start of what the API runs for a terminal with no command.
const loginShell = "export SHELL=/bin/sh; while";

export const commandLine = ({ terminal, summary = "" }) => (terminal && summary.startsWith(loginShell) ? "login shell" : summary);

// Shows a command's or a build's stream, and calls onExit with its last event.
export function streamOutput(route, signal, { onExit, watching = undefined }) {
  const log = new Log();
  const trouble = h("div");
  follow(route, signal, {
    watching,
    onError: (error) => patch(trouble, error && failure(error)),
    onEvent: ({ name, data }) => {
      if (name === "stdout" || name === "stderr") log.write(name, bytesOf(data));
      if (name === "gap") log.remark(`${bytes(data.lost_bytes)} of output is no longer kept`);
      if (name === "exit") {
        log.end();
        onExit(data);
      }
    },
  });
  return [trouble, log.element];
}

export function commandsTab({ id, item, signal }) {
  const route = path`/sandboxes/${id}/commands`;
  const [caption, output] = [h("div", { class: "caption" }), h("div")];
  // With none chosen, the latest is shown, so that an agent can be watched at work.
  let chosen = item, shown = null, reading = new AbortController();

  const describe = (command) => patch(caption, code(commandLine(command)), outcome(command), !command.running && quiet(duration(command.duration_ms)),
    command.running && command.terminal && link(path`/sandboxes/${id}/terminal/${command.id}`, "Attach"),
    command.running && action("Kill", () => call("DELETE", route + path`/${command.id}`), { class: "danger" }));
  const show = (command) => {
    if (!command || command.id === shown) return;
    reading.abort();
    [shown, reading] = [command.id, new AbortController()];
    describe(command);
    const onExit = (ended) => {
      describe(ended);
      list.refresh();
    };
    output.replaceChildren(...streamOutput(route + path`/${shown}/events?wake=false`, AbortSignal.any([signal, reading.signal]), { onExit, watching: attended }));
  };
  const choose = (command) => {
    chosen = command?.id;
    history.replaceState(null, "", `#${route}${chosen ? path`/${chosen}` : ""}`);
    show(command);
    list.redraw();
    list.refresh();
  };

  const entry = (command) => h("li", { "data-key": command.id }, h("button", { "aria-current": command.id === shown && "true", onclick: () => choose(command) },
    code(commandLine(command)), h("span", {}, outcome(command), " ", quiet(ago(command.started_at)))));
  const list = live(signal, {
    every: 2000,
    watching: attended,
    load: async () => {
      const commands = (await get(`${route}?wake=false`, signal)).items.toReversed();
      show(commands.find((command) => command.id === chosen) ?? (chosen && shown ? null : commands[0]));
      return commands;
    },
    render: (commands) => (commands.length === 0
      ? empty("No command has run yet", "Type one above. Those that an agent runs appear here too.")
      : [h("button", { "aria-pressed": String(!chosen), onclick: () => choose(chosen ? null : commands.find((command) => command.id === shown)) }, "Follow the latest"),
        h("ul", { class: "commands", "aria-label": "Commands" }, commands.map(entry))]),
  });
  const run = async ({ cmd }) => choose(await call("POST", route, { body: { cmd, background: true } }));
  return [
    form(run, field("Command", h("input", { name: "cmd", class: "wide", required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false", placeholder: "uname -a" })),
      h("button", { class: "primary" }, "Run")),
    h("div", { class: "beside" }, list.element, h("div", {}, caption, output)),
  ];
}
