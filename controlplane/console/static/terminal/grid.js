// The cells of one screen. A wide character's second cell has no text.

import { plain } from "./style.js";

const wide = /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;

// How many cells a character takes.
export function widthOf(character) {
  if (character < "\u0300") return 1;
  if (/[\p{Mn}\p{Me}\p{Cf}]/u.test(character)) return 0;
  return wide.test(character) ? 2 : 1;
}

// Erasing leaves the background in force, as in xterm.
const blank = ({ background }) => ({ text: " ", style: background === undefined ? plain : { background } });

export class Grid {
  constructor(rows, columns) {
    this.columns = columns;
    this.lines = Array.from({ length: rows }, () => this.#blankLine(plain));
  }

  #blankLine(style) {
    return Array(this.columns).fill(blank(style));
  }

  // Blanks both halves of a wide character that a change at x would cut.
  #part(line, x, style) {
    if (line[x]?.text === "") line.fill(blank(style), x - 1, x + 1);
  }

  erase(y, from, to, style) {
    this.#part(this.lines[y], from, style);
    this.#part(this.lines[y], to, style);
    this.lines[y].fill(blank(style), from, to);
  }

  put(x, y, text, width, style) {
    this.erase(y, x, x + width, style);
    this.lines[y][x] = { text, style };
    if (width === 2) this.lines[y][x + 1] = { text: "", style };
  }

  // Moves the cells from x on to the right, or with a negative count to the left.
  shift(x, y, count, style) {
    const line = this.lines[y];
    const blanks = Array(Math.min(Math.abs(count), this.columns - x)).fill(blank(style));
    this.#part(line, x, style);
    this.#part(line, count > 0 ? this.columns - blanks.length : x + blanks.length, style);
    if (count > 0) {
      line.splice(x, 0, ...blanks);
      line.length = this.columns;
    } else {
      line.splice(x, blanks.length);
      line.push(...blanks);
    }
  }

  // Moves the lines from top to bottom up, or with a negative count down, and returns those that left.
  scroll(top, bottom, count, style) {
    const moved = Math.min(Math.abs(count), bottom - top + 1);
    const gone = this.lines.splice(count > 0 ? top : bottom - moved + 1, moved);
    this.lines.splice(count > 0 ? bottom - moved + 1 : top, 0, ...gone.map(() => this.#blankLine(style)));
    return gone;
  }

  // Drops lines from the top only to keep the line y, and returns those.
  resize(rows, columns, y) {
    const gone = this.lines.splice(0, Math.max(0, y - rows + 1));
    this.columns = columns;
    this.lines = Array.from({ length: rows }, (_, i) => {
      const line = this.lines[i] ?? [];
      this.#part(line, columns, plain);
      return this.#blankLine(plain).map((cell, x) => line[x] ?? cell);
    });
    return gone;
  }
}
