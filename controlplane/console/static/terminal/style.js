// Colours and emphasis. A colour is an index from 0 to 255, or [red, green, blue].

export const plain = Object.freeze({});

const switches = {
  1: { bold: true }, 2: { faint: true }, 3: { italic: true }, 4: { underline: true }, 7: { inverse: true }, 9: { strike: true },
  22: { bold: false, faint: false }, 23: { italic: false }, 24: { underline: false }, 27: { inverse: false }, 29: { strike: false },
  39: { foreground: undefined }, 49: { background: undefined },
};

// Returns style after a Select Graphic Rendition.
export function restyle(style, parameters) {
  let next = { ...style };
  for (const rest = [...parameters]; rest.length > 0; ) {
    const [code, ...details] = rest.shift();
    const side = Math.floor(code / 10) % 2 ? "foreground" : "background";
    if (code === 0) {
      next = {};
    } else if (code === 38 || code === 48 || code === 58) {
      const [form, ...values] = details.length > 0 ? details : rest.splice(0, rest[0]?.[0] === 2 ? 4 : 2).flat();
      if (code !== 58 && form === 5) next[side] = values[0] & 255;
      if (code !== 58 && form === 2 && values.length >= 3) next[side] = values.slice(-3).map((value) => value & 255);
    } else if (code % 10 < 8 && [3, 4, 9, 10].includes(Math.floor(code / 10))) {
      next[side] = (code % 10) + (code >= 90 ? 8 : 0);
    } else {
      Object.assign(next, switches[code === 4 && details[0] === 0 ? 24 : code]);
    }
  }
  return next;
}

function css(colour) {
  if (Array.isArray(colour)) return `rgb(${colour.join(" ")})`;
  if (colour < 16) return `var(--ansi-${colour})`;
  if (colour >= 232) return css(Array(3).fill((colour - 232) * 10 + 8));
  return css([36, 6, 1].map((place) => Math.floor((colour - 16) / place) % 6).map((level) => level && 55 + 40 * level));
}

export function styledSpan(text, style) {
  const span = document.createElement("span");
  span.textContent = text;
  span.className = ["bold", "faint", "italic", "underline", "strike"].filter((name) => style[name]).join(" ");
  let [foreground, background] = [style.foreground, style.background].map((colour) => (colour === undefined ? "" : css(colour)));
  // The palette is light enough to read on the screen, so under light text it is darkened.
  if (style.background > 0 && style.background < 7 && style.foreground !== 0) background = `color-mix(in srgb, ${background} 45%, black)`;
  span.style.color = style.inverse ? background || "var(--screen)" : foreground;
  span.style.backgroundColor = style.inverse ? foreground || "var(--screen-text)" : background;
  return span;
}
