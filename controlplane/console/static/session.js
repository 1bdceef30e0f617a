// Holds the key for as long as a tab is open. It is in no cookie, so no other site can make
// the browser send it, and a new tab gets it from those that are open.

const tabs = new BroadcastChannel("yurt");
const listeners = [];

// A tab that was closed can be opened again with its storage, so each sign-out is counted.
const signOuts = () => localStorage.getItem("sign-outs") ?? "0";
if (sessionStorage.getItem("sign-outs") !== signOuts()) sessionStorage.clear();

export const session = {
  get key() {
    return sessionStorage.getItem("key");
  },
  // What /whoami said of the key.
  caller: null,
  // Why the last session ended, if the user did not end it.
  farewell: "",
};

export function onSessionChange(listener) {
  listeners.push(listener);
}

function become(key, farewell = "") {
  if (key) {
    sessionStorage.setItem("key", key);
    sessionStorage.setItem("sign-outs", signOuts());
  } else {
    sessionStorage.clear();
  }
  Object.assign(session, { caller: null, farewell });
  for (const listener of listeners) listener();
}

export const signIn = (key) => become(key);

export function signOut() {
  localStorage.setItem("sign-outs", String(Number(signOuts()) + 1));
  tabs.postMessage({ signedOut: true });
  become(null);
}

// Leaves alone the tabs that have other keys.
export const dropKey = (farewell) => become(null, farewell);

export const mayAct = () => session.caller.role !== "viewer";

// Only a tab that has never had a key takes another's.
let asking = !session.key;
onSessionChange(() => (asking = false));
tabs.onmessage = ({ data }) => {
  if (data.wanted && session.caller) tabs.postMessage({ key: session.key });
  if (data.key && asking) become(data.key);
  if (data.signedOut) become(null);
};
export const askOtherTabs = () => asking && tabs.postMessage({ wanted: true });
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
