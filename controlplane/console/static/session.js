// Holds the key for as long as a tab is open. It is in no cookie, so no other site can make
// the browser send it, and a new tab gets it from those that are open.

const tabs = new BroadcastChannel("yurt");
const listeners = [];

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
  } else {
    sessionStorage.removeItem("key");
  }
  Object.assign(session, { caller: null, farewell });
  for (const listener of listeners) listener();
}

export const signIn = (key) => become(key);

export function signOut(farewell) {
  tabs.postMessage({ ended: session.key, farewell });
  become(null, farewell);
}

export const mayAct = () => session.caller.role !== "viewer";

let asking = !session.key;
tabs.onmessage = ({ data }) => {
  if (data.wanted && session.caller) {
    tabs.postMessage({ key: session.key });
  } else if (data.key && asking && !session.key) {
    asking = false;
    become(data.key);
  } else if (data.ended && data.ended === session.key) {
    become(null, data.farewell);
  }
};
if (asking) {
  tabs.postMessage({ wanted: true });
  setTimeout(() => (asking = false), 5000);
}
