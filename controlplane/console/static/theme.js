// Light or dark follows the system, unless the user has chosen.

import { select } from "./widgets.js";

const chosen = () => localStorage.getItem("theme") ?? "auto";
const apply = () => (document.documentElement.dataset.theme = chosen());
apply();

export function themePicker() {
  const picker = select("theme", { auto: "Auto", light: "Light", dark: "Dark" }, chosen());
  picker.ariaLabel = "Theme";
  picker.onchange = () => {
    localStorage.setItem("theme", picker.value);
    apply();
  };
  return picker;
}
