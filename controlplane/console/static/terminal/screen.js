// What xterm does with its output, as far as shells, editors and pagers need. It draws nothing.

import { Grid, widthOf } from "./grid.js";
import { plain, restyle } from "./style.js";

export const historyLines = 2000;
const longestCell = 16;

// DEC's line-drawing set, from ` to ~.
const drawing = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

export class Screen {
  // The lines that have scrolled off since the view last took them.
  history = [];
  historyCleared = false;

  // reply takes the answers to a program's questions. They never hold text of its choosing.
  constructor(rows, columns, reply) {
    this.rows = rows;
    this.columns = columns;
    this.reply = reply;
    this.reset();
  }

  reset() {
    this.grid = this.main = new Grid(this.rows, this.columns);
    // overhang is set once a character has gone in the last column, and the next must wrap.
    this.cursor = { x: 0, y: 0, overhang: false, style: plain, drawing: false };
    this.saved = new WeakMap();
    this.last = "";
    this.resetModes();
  }

  resetModes() {
    this.modes = { insert: false, arrows: false, wrap: true, cursor: true, paste: false };
    this.top = 0;
    this.bottom = this.rows - 1;
  }

  resize(rows, columns) {
    const cursors = new Map([[this.main, this.saved.get(this.main)], [this.grid, this.cursor]]);
    for (const [grid, cursor] of cursors) {
      const gone = grid.resize(rows, columns, cursor?.y ?? 0);
      if (cursor) cursor.y -= gone.length;
      if (grid === this.main) this.remember(gone);
    }
    Object.assign(this, { rows, columns, top: 0, bottom: rows - 1 });
    this.move(this.cursor.x, this.cursor.y);
  }

  remember(lines) {
    if (this.history.push(...lines) > 2 * historyLines) this.history.splice(0, historyLines);
  }

  move(x, y) {
    this.cursor.x = clamp(x, 0, this.columns - 1);
    this.cursor.y = clamp(y, 0, this.rows - 1);
    this.cursor.overhang = false;
  }

  // A move up or down stops at the margin that it meets.
  climb(x, count) {
    const { y } = this.cursor;
    this.move(x, clamp(y + count, y >= this.top ? this.top : 0, y <= this.bottom ? this.bottom : this.rows - 1));
  }

  scroll(count, top = this.top) {
    return this.grid.scroll(top, this.bottom, count, this.cursor.style);
  }

  lineFeed(x) {
    if (this.cursor.y === this.bottom) {
      const gone = this.scroll(1);
      if (this.grid === this.main && this.top === 0) this.remember(gone);
    }
    this.climb(x, 1);
  }

  print(character) {
    const { cursor } = this;
    const width = widthOf(character);
    if (width === 0) return this.combine(character);
    this.last = character;
    if (cursor.overhang || cursor.x + width > this.columns) {
      if (!this.modes.wrap && width > 1) return;
      if (!cursor.overhang) this.grid.erase(cursor.y, cursor.x, this.columns, cursor.style);
      if (this.modes.wrap) this.lineFeed(0);
    }
    if (this.modes.insert) this.grid.shift(cursor.x, cursor.y, width, cursor.style);
    this.grid.put(cursor.x, cursor.y, (cursor.drawing && drawing[character.charCodeAt(0) - 0x60]) || character, width, cursor.style);
    cursor.overhang = cursor.x + width >= this.columns;
    cursor.x = Math.min(cursor.x + width, this.columns - 1);
  }

  combine(mark) {
    const line = this.grid.lines[this.cursor.y];
    let x = this.cursor.x - (this.cursor.overhang ? 0 : 1);
    if (line[x]?.text === "") x--;
    // Invisible characters would only let a guest reorder what is shown.
    if (line[x]?.text.length < longestCell && !/\p{Cf}/u.test(mark)) line[x] = { ...line[x], text: line[x].text + mark };
  }

  control(character) {
    const { x, y, overhang } = this.cursor;
    if (character === "\r") this.move(0, y);
    if (character === "\b") this.move(x - 1, y);
    if (character === "\t" && !overhang) this.move(x + 8 - (x % 8), y);
    if ("\n\v\f".includes(character)) this.lineFeed(x);
  }

  escape(name) {
    const { x, y } = this.cursor;
    switch (name) {
      case "7": return this.save();
      case "8": return this.restore();
      case "D": return this.lineFeed(x);
      case "E": return this.lineFeed(0);
      case "M":
        if (y === this.top) this.scroll(-1);
        return this.climb(x, -1);
      case "c": return this.reset();
      case "(0": case "(B": this.cursor.drawing = name === "(0";
    }
  }

  sequence(name, parameters) {
    const [first, second] = parameters.map(([value]) => value);
    const count = first || 1;
    const { x, y, style } = this.cursor;
    switch (name) {
      case "A": return this.climb(x, -count);
      case "B": return this.climb(x, count);
      case "C": return this.move(x + count, y);
      case "D": return this.move(x - count, y);
      case "E": return this.climb(0, count);
      case "F": return this.climb(0, -count);
      case "G": case "`": return this.move(count - 1, y);
      case "d": return this.move(x, count - 1);
      case "H": case "f": return this.move((second || 1) - 1, count - 1);
      case "Z": return this.move(8 * (Math.ceil(x / 8) - count), y);
      case "J": return this.eraseScreen(first);
      case "K": return this.eraseLine(first);
      case "X": return this.grid.erase(y, x, Math.min(x + count, this.columns), style);
      case "@": return this.grid.shift(x, y, count, style);
      case "P": return this.grid.shift(x, y, -count, style);
      case "L": case "M":
        if (y < this.top || y > this.bottom) return;
        this.scroll(name === "L" ? -count : count, y);
        return this.move(0, y);
      case "S": return this.scroll(count);
      case "T": return this.scroll(-count);
      case "b":
        for (let i = 0; this.last && i < Math.min(count, this.columns); i++) this.print(this.last);
        return;
      case "r": return this.setMargins(count - 1, Math.min(second || this.rows, this.rows) - 1);
      case "s": return this.save();
      case "u": return this.restore();
      case "h": case "l": case "?h": case "?l": return parameters.forEach(([mode]) => this.setMode(name.slice(0, -1) + mode, name.endsWith("h")));
      case "!p": return this.resetModes();
      case "c": return this.reply("\x1b[?1;2c");
      case "n": return first === 6 && this.reply(`\x1b[${y + 1};${x + 1}R`);
      case "m": this.cursor.style = restyle(style, parameters);
    }
  }

  // part is 0 for what follows the cursor, 1 for what precedes it and 2 for all.
  eraseLine(part) {
    const { x, y, overhang, style } = this.cursor;
    this.grid.erase(y, part === 0 ? x + Number(overhang) : 0, part === 1 ? x + 1 : this.columns, style);
  }

  eraseScreen(part) {
    if (part === 3) {
      [this.history, this.historyCleared] = [[], true];
      return;
    }
    this.eraseLine(part);
    for (let y = part === 0 ? this.cursor.y + 1 : 0; y < (part === 1 ? this.cursor.y : this.rows); y++) {
      this.grid.erase(y, 0, this.columns, this.cursor.style);
    }
  }

  setMargins(top, bottom) {
    if (top >= bottom) return;
    [this.top, this.bottom] = [top, bottom];
    this.move(0, 0);
  }

  save() {
    this.saved.set(this.grid, { ...this.cursor });
  }

  restore() {
    Object.assign(this.cursor, this.saved.get(this.grid) ?? { x: 0, y: 0, style: plain, drawing: false });
    this.move(this.cursor.x, this.cursor.y);
  }

  setMode(mode, on) {
    const name = { 4: "insert", "?1": "arrows", "?7": "wrap", "?25": "cursor", "?2004": "paste" }[mode];
    if (name) this.modes[name] = on;
    if (!["?47", "?1047", "?1049"].includes(mode) || on === (this.grid !== this.main)) return;
    if (on && mode === "?1049") this.save();
    this.grid = on ? new Grid(this.rows, this.columns) : this.main;
    [this.top, this.bottom] = [0, this.rows - 1];
    if (!on && mode === "?1049") this.restore();
  }
}
