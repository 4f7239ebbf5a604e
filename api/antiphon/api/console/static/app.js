/** Signs in, keeps a call prepared, and runs the button. */

import { Call } from "/static/sdk/index.js";
import { Account, BASE_URL } from "./account.js";
import { find, show } from "./dom.js";
import { Settings } from "./settings.js";
import { present } from "./stage.js";

/** How long the settings must rest before a call is prepared for them. */
const SETTLE_MS = 400;
/** With no backend model, a task comes to this page, and nobody should wait for it. */
const DECLINED = "Sorry, I can't look that up or do that in this call.";
const STATUS = {
  new: "Ready",
  connecting: "Connecting…",
  connected: "Connected",
  reconnecting: "Reconnecting…",
  closed: "Call ended",
};

const signInForm = find("#sign-in", HTMLFormElement);
const keyField = find("#key", HTMLInputElement);
const playground = find("#playground", HTMLElement);
const button = find("#talk", HTMLButtonElement);
const account = new Account(askToSignIn);
const settings = new Settings(() => prepare(SETTLE_MS));

/** @type {Call | undefined} The call that the button would start. */
let next;
/** @type {Call | undefined} */
let active;
/** @type {number | undefined} */
let prepareTimer;

function newCall() {
  const { session } = settings;
  return new Call({ baseUrl: BASE_URL, getSecret: () => account.mintSecret(session) });
}

function dropPrepared() {
  clearTimeout(prepareTimer);
  next?.close();
  next = undefined;
}

function prepare(delayMs = 0) {
  dropPrepared();
  if (active || !account.signedIn) return;
  prepareTimer = setTimeout(() => {
    next = newCall();
    // Whatever stops this will stop the click too, and is reported then.
    next.prepare().catch(() => {});
  }, delayMs);
}

function start() {
  const call = next ?? newCall();
  active = call;
  next = undefined;
  clearTimeout(prepareTimer);
  show("#problem", "");
  present(call);
  call.on("state", showState);
  call.on("error", ({ error }) => show("#problem", error.message));
  call.on("antiphon.session.resumed", () => show("#problem", ""));
  call.on("session.delegation.created", ({ delegation: { id, target } }) => {
    if (target !== "client") return;
    call.send({ type: "session.commentary.append", content: DECLINED, delegation_id: id });
  });
  call.on("close", ({ reason, error }) => {
    if (error) show("#problem", error.message);
    if (reason === "failed") show("#status", "Could not connect");
    active = undefined;
    prepare();
  });
  // Its failure arrives as `close`.
  call.connect().catch(() => {});
}

/** @param {Call["state"]} state */
function showState(state) {
  const inCall = state !== "closed";
  show("#status", STATUS[state]);
  button.textContent = inCall ? "End call" : "Start call";
  button.classList.toggle("active", inCall);
  settings.lock(inCall);
}

function askToSignIn(problem = "") {
  dropPrepared();
  active?.close();
  show("#problem", problem);
  playground.hidden = true;
  signInForm.hidden = false;
}

async function enter() {
  if (!account.signedIn) return askToSignIn();
  try {
    settings.offer(await account.models());
  } catch (error) {
    return askToSignIn(/** @type {Error} */ (error).message);
  }
  const hadFocus = signInForm.contains(document.activeElement);
  show("#problem", "");
  signInForm.reset();
  signInForm.hidden = true;
  playground.hidden = false;
  if (hadFocus) button.focus();
  prepare();
}

button.addEventListener("click", () => (active ? active.close() : start()));
signInForm.addEventListener("submit", (event) => {
  event.preventDefault();
  account.keep(keyField.value.trim());
  enter();
});
addEventListener("hashchange", () => account.takeFromLink() && enter());
addEventListener("pagehide", () => active?.close());

account.takeFromLink();
enter();
