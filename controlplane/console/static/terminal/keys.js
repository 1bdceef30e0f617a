// What xterm sends for a key.

const letters = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F", F1: "P", F2: "Q", F3: "R", F4: "S" };
const numbers = { Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F7: 18, F8: 19, F9: 20, F10: 21 };
const simple = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b" };

// Returns null for text, which arrives as input, and for the keys that are left to the browser.
export function encodeKey({ key, ctrlKey, altKey, shiftKey, metaKey }, modes) {
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  const prefix = altKey ? "\x1b" : "";
  if (metaKey || (key === "Insert" && modifiers > 1)) return null;
  if (key in letters && modifiers > 1) return `\x1b[1;${modifiers}${letters[key]}`;
  if (key in letters) return `\x1b${modes.arrows || key.startsWith("F") ? "O" : "["}${letters[key]}`;
  if (key in numbers) return `\x1b[${numbers[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  if (key in simple) return prefix + simple[key];
  // Both together are AltGr, which types text.
  if (ctrlKey && !altKey && /^[a-z[\\\] ]$/i.test(key) && !shiftKey && key !== "v") return String.fromCharCode(key.toUpperCase().charCodeAt(0) & 0x1f);
  if (ctrlKey && !altKey && /^[@^_]$/.test(key)) return String.fromCharCode(key.charCodeAt(0) & 0x1f);
  return altKey && !ctrlKey && /^[a-z.<>]$/i.test(key) ? prefix + key : null;
}

// Without its control characters, a paste cannot end its own brackets and run as typed.
export function encodePaste(text, modes) {
  const safe = text.replaceAll(/\r?\n/g, "\r").replaceAll(/[^\P{Cc}\r\t]/gu, "");
  return modes.paste ? `\x1b[200~${safe}\x1b[201~` : safe;
}
