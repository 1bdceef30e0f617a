// Shows output that was not written for a terminal: lines, with their colours and their
// progress bars' carriage returns. Every other control is dropped.

import { h } from "../dom.js";
import { painter } from "./painter.js";
import { Parser } from "./parser.js";
import { plain, restyle, styledSpan } from "./style.js";

// A guest can write without end, so the page keeps only this much.
const keptLines = 5000;
const longestLine = 1000;
const runsInALine = 100;

export class Log {
  #dropped = h("div", { class: "remark", hidden: true }, `Only the last ${keptLines.toLocaleString("en")} lines are shown`);
  #drawn = h("div");
  #open = h("div");
  element = h("div", { class: "screen log", tabindex: 0, role: "group", "aria-label": "Output" }, this.#dropped, this.#drawn, this.#open);

  #parsers = { stdout: this.#parserOf("stdout"), stderr: this.#parserOf("stderr") };
  // Lines that have ended and are not yet drawn. Each is a list of runs.
  #ended = [];
  #line = [];
  #length = 0;
  #returned = false;
  #silent = true;
  #drawSoon = painter(this.element, () => this.#draw());

  #parserOf(stream) {
    let style = plain;
    const print = (character) => {
      if (this.#returned) this.#startLine();
      if (this.#length >= longestLine) this.#endLine();
      const run = this.#line.at(-1);
      if (run && ((run.style === style && run.stream === stream) || this.#line.length >= runsInALine)) run.text += character;
      else this.#line.push({ text: character, style, stream });
      this.#length++;
    };
    return new Parser({
      print,
      control: (character) => {
        if (character === "\n") this.#endLine();
        if (character === "\r") this.#returned = true;
        if (character === "\t") print(character);
      },
      escape: () => {},
      sequence: (name, parameters) => name === "m" && (style = restyle(style, parameters)),
    });
  }

  #startLine() {
    [this.#line, this.#length, this.#returned] = [[], 0, false];
  }

  #endLine() {
    if (this.#ended.push(this.#line) > 2 * keptLines) this.#ended.splice(0, keptLines - 1);
    this.#startLine();
  }

  write(stream, bytes) {
    this.#silent = false;
    this.#parsers[stream].write(bytes);
    this.#drawSoon();
  }

  // Adds a line of the console's own.
  remark(text) {
    if (this.#length > 0) this.#endLine();
    this.#ended.push([{ text, style: plain, stream: "remark" }]);
    this.#drawSoon();
  }

  end() {
    if (this.#silent) this.remark("There was no output");
  }

  #draw() {
    const spans = (line) => line.map(({ text, style, stream }) => {
      const span = styledSpan(text, style);
      span.classList.add(stream);
      return span;
    });
    this.#drawn.append(...this.#ended.splice(0).slice(-keptLines - 1).map((line) => h("div", {}, spans(line))));
    for (let over = this.#drawn.childElementCount - keptLines; over > 0; over--) {
      this.#drawn.firstChild.remove();
      this.#dropped.hidden = false;
    }
    this.#open.replaceChildren(...spans(this.#line));
  }
}
