// Splits a terminal's output into characters and ECMA-48 controls. The output is a guest's,
// so every sequence is bounded, and strings (titles, links, the clipboard) are dropped unread.

const longestSequence = 256;
const largestParameter = 65535;

// handler has print(character), control(character), escape(name) and sequence(name, parameters).
// A name is a sequence without its parameters, such as "?h". Each parameter is a list, split at colons.
export class Parser {
  #decoder = new TextDecoder();
  #state = this.#ground;
  #held = "";
  #handler;

  constructor(handler) {
    this.#handler = handler;
  }

  write(bytes) {
    for (const character of this.#decoder.decode(bytes, { stream: true })) {
      if (character === "\x1b") {
        this.#enter(this.#escape);
      } else if (character === "\x18" || character === "\x1a") {
        this.#enter(this.#ground);
      } else if (this.#state === this.#string) {
        this.#string(character);
      } else if (character < " ") {
        this.#handler.control(character);
      } else if (character < "\x7f" || character > "\x9f") {
        this.#state(character);
      }
    }
  }

  #enter(state) {
    this.#state = state;
    this.#held = "";
  }

  #hold(character) {
    if (this.#held.length < longestSequence) this.#held += character;
  }

  #ground(character) {
    this.#handler.print(character);
  }

  #escape(character) {
    if (character < "0") return this.#hold(character);
    const name = this.#held + character;
    if (name === "[") return this.#enter(this.#sequence);
    if (["]", "P", "X", "^", "_"].includes(name)) return this.#enter(this.#string);
    this.#enter(this.#ground);
    this.#handler.escape(name);
  }

  #sequence(character) {
    if (character < "@") return this.#hold(character);
    const match = this.#held.match(/^([<=>?]?)([\d:;]*)([ -/]*)$/);
    this.#enter(this.#ground);
    if (!match) return;
    const [, prefix, parameters, suffix] = match;
    this.#handler.sequence(prefix + suffix + character, parameters.split(";").map((each) => each.split(":").map((digits) => Math.min(Number(digits), largestParameter))));
  }

  #string(character) {
    if (character === "\x07") this.#enter(this.#ground);
  }
}
