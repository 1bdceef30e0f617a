// Draws a Screen, and takes the keyboard for it.

import { h } from "../dom.js";
import { encodeKey, encodePaste } from "./keys.js";
import { painter } from "./painter.js";
import { Parser } from "./parser.js";
import { Screen, historyLines } from "./screen.js";
import { plain, styledSpan } from "./style.js";

// Some sequences take thousands of times as long as text, so output is read a little at a time.
const sliceBytes = 256;
const turnMilliseconds = 10;
const answersASecond = 10;

function drawLine(cells, cursorX = -1) {
  const line = h("div");
  const end = cells.findLastIndex(({ text, style }, x) => text !== " " || style !== plain || x === cursorX) + 1;
  // A character from another font may be of another width, so each gets a box of its own.
  const alone = (x) => x === cursorX || cells[x].text > "~" || cells[x].text === "";
  for (let x = 0, next = 1; x < end; x = next++) {
    while (next < end && !alone(x) && !alone(next) && cells[next].style === cells[x].style) next++;
    const span = styledSpan(cells.slice(x, next).map(({ text }) => text).join(""), cells[x].style);
    if (alone(x) && cells[x].text) span.classList.add(cells[next]?.text === "" ? "double" : "single");
    if (x === cursorX) span.classList.add("cursor");
    line.append(span);
  }
  return line;
}

export class Terminal {
  #history = h("div");
  #rows = h("div");
  #ruler = h("span", { class: "ruler", "aria-hidden": "true" }, "0".repeat(50));
  #keyboard = h("textarea", { "aria-label": "Terminal input", autocapitalize: "off", autocomplete: "off", spellcheck: "false" });
  #scroller = h("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": "Terminal output" }, this.#history, this.#rows);
  element = h("div", { class: "screen terminal" }, this.#scroller, this.#keyboard, this.#ruler);

  #screen = new Screen(24, 80, (answer) => this.#answer(answer));
  #parser = new Parser(this.#screen);
  #replaying;
  #peer = null;
  #answers = 0;
  #unread = [];
  #signal;
  // How many bytes have been written and not yet shown.
  backlog = 0;
  #drawSoon = painter(this.#scroller, () => this.#draw());

  constructor(signal, { replaying = false } = {}) {
    this.#replaying = replaying;
    this.#signal = signal;
    const keyboard = this.#keyboard;
    const takeText = () => {
      this.#type(keyboard.value);
      keyboard.value = "";
    };
    keyboard.addEventListener("keydown", (event) => this.#press(event));
    keyboard.addEventListener("input", (event) => event.isComposing || takeText());
    keyboard.addEventListener("compositionend", takeText);
    this.element.addEventListener("paste", (event) => {
      event.preventDefault();
      this.#type(encodePaste(event.clipboardData.getData("text/plain"), this.#screen.modes));
    });
    // Taking the focus would drop a selection, which is there to be copied.
    this.#scroller.addEventListener("click", () => getSelection().isCollapsed && this.focus());
    const observer = new ResizeObserver(() => {
      const { rows, columns } = this.#screen;
      const size = this.fit();
      if (size.rows !== rows || size.columns !== columns) this.#peer?.resize(size);
    });
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  // peer has input(text) and resize(size), or is null while there is none.
  connect(peer) {
    this.#peer = peer;
  }

  focus() {
    this.#keyboard.focus();
  }

  // Takes the size of its element, and returns that.
  fit() {
    const { width, height } = this.#ruler.getBoundingClientRect();
    if (width > 0) {
      const [rows, columns] = [this.#scroller.clientHeight / height, this.#scroller.clientWidth / (width / 50)].map((room) => Math.max(2, Math.floor(room)));
      if (rows !== this.#screen.rows || columns !== this.#screen.columns) this.#screen.resize(rows, columns);
      this.#drawSoon();
    }
    return { rows: this.#screen.rows, columns: this.#screen.columns };
  }

  write(bytes) {
    this.backlog += bytes.length;
    if (this.#unread.push(bytes) === 1) setTimeout(() => this.#read());
  }

  #read() {
    for (const end = performance.now() + turnMilliseconds; this.#unread.length > 0 && performance.now() < end; ) {
      const slice = this.#unread[0].subarray(0, sliceBytes);
      this.#parser.write(slice);
      this.backlog -= slice.length;
      this.#unread[0] = this.#unread[0].subarray(sliceBytes);
      if (this.#unread[0].length === 0) this.#unread.shift();
    }
    this.#drawSoon();
    if (this.#unread.length > 0 && !this.#signal.aborted) setTimeout(() => this.#read());
  }

  // Questions in output that is being replayed were answered long ago. Each answer is a call to the guest.
  #answer(text) {
    if (this.#replaying || this.#answers >= answersASecond) return;
    this.#answers++;
    setTimeout(() => this.#answers--, 1000);
    this.#peer?.input(text);
  }

  #press(event) {
    const text = event.isComposing ? null : encodeKey(event, this.#screen.modes);
    if (event.key === "F6") {
      this.#scroller.focus();
    } else if (text === null) {
      return;
    }
    event.preventDefault();
    this.#type(text);
  }

  #type(text) {
    if (!text) return;
    this.#replaying = false;
    this.#peer?.input(text);
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #draw() {
    const screen = this.#screen;
    if (screen.historyCleared) this.#history.replaceChildren();
    screen.historyCleared = false;
    this.#history.append(...screen.history.splice(0).slice(-historyLines).map((cells) => drawLine(cells)));
    while (this.#history.childElementCount > historyLines) this.#history.firstChild.remove();

    screen.grid.lines.forEach((cells, y) => {
      const [old, line] = [this.#rows.children[y], drawLine(cells, screen.modes.cursor && y === screen.cursor.y ? screen.cursor.x : -1)];
      if (!old) this.#rows.append(line);
      else if (!old.isEqualNode(line)) old.replaceWith(line);
    });
    while (this.#rows.childElementCount > screen.rows) this.#rows.lastChild.remove();
  }
}
