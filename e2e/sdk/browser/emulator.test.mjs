// The console's terminal emulator, against xterm.js as the reference.

import assert from "node:assert/strict";
import { test } from "node:test";

import headless from "@xterm/headless";

const load = (name) => import(`${process.env.CONSOLE_SOURCE}/terminal/${name}.js`);
const [{ Parser }, { Screen, historyLines }, { encodeKey, encodePaste }] = await Promise.all(["parser", "screen", "keys"].map(load));

const [rows, columns] = [6, 20];

function emulator() {
  const replies = [];
  const screen = new Screen(rows, columns, (reply) => replies.push(reply));
  const parser = new Parser(screen);
  const text = () => screen.grid.lines.map((line) => line.map((cell) => cell.text).join("").trimEnd());
  return { screen, parser, replies, text, write: (output) => parser.write(Buffer.from(output)) };
}

// Returns what picks a whole number below its argument.
function seeded(seed) {
  return (limit) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * limit);
  };
}

function randomOutput(pick) {
  const oneOf = (...choices) => choices[pick(choices.length)];
  const count = () => oneOf("", 0, 1, 2, 3, 7, 30);
  const words = () => Array.from({ length: 1 + pick(30) }, () => oneOf("a", "b", "q", "x", " ", "é", "漢", "e\u0301")).join("");
  // Terminals differ on most controls just after a character in the last column, so text ends with a move.
  return oneOf(
    () => words() + oneOf("\r", "\r\n", `\x1b[${count()}G`),
    () => `\x1b(0lqk\x1b(B\x1b[${count()}G`,
    () => oneOf("\r", "\n", "\b", "\t", "\x1bD", "\x1bE", "\x1bM"),
    () => `\x1b[${count()}${oneOf(..."ABCDEFGdXLMZ")}`,
    () => `\x1b[${count()};${count()}H`,
    () => `\x1b[${pick(3)}${oneOf("J", "K")}`,
    () => `\x1b[${oneOf("", 1, 2, 3)};${oneOf("", 4, 5, 6)}r`,
    () => `\x1b[${oneOf(1, 2)}${oneOf(..."@P")}`,
    () => `\x1b[0m\x1b[${count()}${oneOf("S", "T")}`,
    () => `\x1b[${oneOf("", 0, 1, 22, 7, 27, 31, 39, 44, 49, 92, 103, "38;5;200", "48;2;1;2;3;1", "38:2::9:8:7", "1;35")}m`,
    () => `\x1b7\x1b[2;2Hin\x1b[32m\x1b8`,
    () => `\x1b[?1049h\x1b[H${words()}\x1b[?1049l\x1b[r`,
    () => oneOf("\x1b]0;a title\x07", "\x1b]52;c;aGk=\x1b\\", "\x1bP1$r\x1b\\", "\x1b[>4;2m", "\x1b[2 q"),
  )();
}

const colour = (value) => (Array.isArray(value) ? `#${(value[0] << 16) | (value[1] << 8) | value[2]}` : value);

function ours({ grid, cursor }) {
  const describe = ({ text, style }) => (text.trim() ? [text, colour(style.foreground), colour(style.background), Boolean(style.bold), Boolean(style.inverse)].join() : "");
  return { cursor: [cursor.x, cursor.y], lines: grid.lines.map((line) => line.map(describe).join("|")) };
}

function theirs({ buffer: { active } }) {
  const colourOf = (isDefault, isRGB, value) => (isDefault ? undefined : isRGB ? `#${value}` : value);
  const describe = (cell) => (cell.getChars().trim()
    ? [cell.getChars(), colourOf(cell.isFgDefault(), cell.isFgRGB(), cell.getFgColor()), colourOf(cell.isBgDefault(), cell.isBgRGB(), cell.getBgColor()), Boolean(cell.isBold()), Boolean(cell.isInverse())].join()
    : "");
  const line = (y) => Array.from({ length: columns }, (_, x) => describe(active.getLine(active.baseY + y).getCell(x))).join("|");
  return { cursor: [active.cursorX, active.cursorY], lines: Array.from({ length: rows }, (_, y) => line(y)) };
}

test("random output, cut anywhere, leaves the screen as xterm.js has it", async () => {
  await Promise.all(Array.from({ length: 100 }, async (_, seed) => {
    const pick = seeded(seed * 7919 + 1);
    const { screen, parser } = emulator();
    const reference = new headless.Terminal({ rows, cols: columns, allowProposedApi: true, scrollback: 0 });
    const sent = [];
    for (let step = 0; step < 40; step++) {
      sent.push(randomOutput(pick));
      const bytes = Buffer.from(sent.at(-1));
      const cut = pick(bytes.length);
      parser.write(bytes.subarray(0, cut));
      parser.write(bytes.subarray(cut));
      await new Promise((resolve) => reference.write(bytes, resolve));
      assert.deepEqual({ last: sent.slice(-3), ...ours(screen) }, { last: sent.slice(-3), ...theirs(reference) });
    }
  }));
});

test("no bytes or resizes break the screen's shape, or make it grow", () => {
  const pick = seeded(1);
  const { screen, parser, write } = emulator();
  for (let step = 0; step < 20_000; step++) {
    const noise = Uint8Array.from({ length: pick(8) }, () => pick(256));
    write(`\x1b[${["", "?"][pick(2)]}${[pick(9), 47, 1049, 99999999999][pick(4)]};${pick(30)}${String.fromCharCode(64 + pick(63))}漢\u0301${randomOutput(pick)}`);
    parser.write(noise);
    if (pick(50) === 0) screen.resize(2 + pick(9), 2 + pick(30));
    const { grid, cursor } = screen;
    assert.ok(cursor.x >= 0 && cursor.x < screen.columns && cursor.y >= 0 && cursor.y < screen.rows, `the cursor at step ${step}`);
    assert.deepEqual(grid.lines.map((line) => line.length), Array(screen.rows).fill(screen.columns));
  }
  write(`\x18\x1bc${"\n".repeat(10 * historyLines)}e${"\u0301".repeat(1000)}`);
  assert.ok(screen.history.length <= 2 * historyLines);
  assert.ok(screen.grid.lines.at(-1)[0].text.length <= 16);
});

test("a program can ask where the cursor is, and cannot have its own text typed back", () => {
  const { replies, text, write } = emulator();
  write("\x1b]2;rm -rf /\x07\x1b[21t\x1b]52;c;?\x07\x1bP$qrm -rf /\x1b\\\x05ab\x1b[6n");
  assert.deepEqual(replies, ["\x1b[1;3R"]);
  assert.equal(text()[0], "ab");
});

test("a smaller window keeps the cursor's line, and what leaves goes to the history", () => {
  const { screen, text, write } = emulator();
  write("1\r\n2\r\n3\r\n4");
  screen.resize(2, 10);
  write("!");
  assert.deepEqual(text(), ["3", "4!"]);
  assert.deepEqual(screen.history.map((line) => line[0].text), ["1", "2"]);
});

test("keys and pastes", () => {
  const press = (key, held = {}, modes = {}) => encodeKey({ key, ctrlKey: false, altKey: false, shiftKey: false, metaKey: false, ...held }, modes);
  assert.equal(press("ArrowUp"), "\x1b[A");
  assert.equal(press("ArrowUp", {}, { arrows: true }), "\x1bOA");
  assert.equal(press("ArrowLeft", { ctrlKey: true }), "\x1b[1;5D");
  assert.equal(press("Delete"), "\x1b[3~");
  assert.equal(press("c", { ctrlKey: true }), "\x03");
  assert.equal(press("b", { altKey: true }), "\x1bb");
  for (const [key, held] of [["a"], ["v", { ctrlKey: true }], ["c", { metaKey: true }], ["@", { ctrlKey: true, altKey: true }]]) {
    assert.equal(press(key, held), null);
  }
  assert.equal(encodePaste("a\x1b[201~\nrm", { paste: true }), "\x1b[200~a[201~\rrm\x1b[201~");
});
