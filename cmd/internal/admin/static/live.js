// Keeps the page up to date, and sends its forms without leaving it. The page works without this.

import { clear, clearAll } from "./drafts.js";
import { morphChildren } from "./morph.js";
import { update } from "./steady.js";

// These are in milliseconds.
const period = 2000;
const updateWithin = 10_000;
const sendWithin = 70_000;
/** A button that is pressed again this soon has been double-clicked. */
const doubleClick = 1000;
const noteShownFor = 8000;
const endedCardShownFor = 5 * 60_000;

/** @typedef {{done: string, problem: string, token: string, next: string}} Reply */

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const main = byID("main");

/** A Refusal is an answer from the service that says what is wrong. */
class Refusal extends Error {}

/**
 * @param {string} address
 * @param {RequestInit} request
 * @returns {Promise<Response>}
 */
async function ask(address, request) {
  const response = await fetch(address, { ...request, headers: { "X-Live": "1", "X-Cards": cardsShown() } });
  if (response.ok) return response;
  if (response.status === 401) throw new Refusal("Your session has ended. Sign in again with a new link.");
  if (response.status === 404) throw new Refusal("What this page shows is no longer there.");
  const isText = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Refusal(isText ? (await response.text()).trim() : "The service answers with an error, and its log has the cause.");
}

/** @type {WeakMap<Element, number>} */
const endedAt = new WeakMap();

/**
 * Returns the ids of the cards that are to stay on the page, so that each shows its outcome for a while.
 * @returns {string}
 */
function cardsShown() {
  const cards = [...main.querySelectorAll(".proposal")];
  for (const card of cards) {
    if (card.hasAttribute("data-ended") && !endedAt.has(card)) endedAt.set(card, Date.now());
  }
  return cards.filter((card) => Date.now() - (endedAt.get(card) ?? Infinity) < endedCardShownFor).map((card) => card.id).join(" ");
}

let timer = 0;
let latest = new AbortController();

/** @param {HTMLFormElement} [sent] */
async function refresh(sent) {
  clearTimeout(timer);
  latest.abort(); // its answer may be older than a form's change
  const own = new AbortController();
  latest = own;
  if (document.hidden || !main.hasAttribute("data-live")) return;
  let trouble = "";
  try {
    const response = await ask(location.href, { signal: AbortSignal.any([own.signal, AbortSignal.timeout(updateWithin)]) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (own.signal.aborted) return;
    document.title = page.title;
    morphChildren(byID("sections"), /** @type {Element} */ (page.getElementById("sections")), { stays: () => false, row: null });
    update(main, /** @type {Element} */ (page.getElementById("main")), sent);
  } catch (error) {
    if (own.signal.aborted) return;
    trouble = `${error instanceof Refusal ? error.message : "The service cannot be reached."} This page may be out of date.`;
  }
  if (byID("offline").textContent !== trouble) byID("offline").textContent = trouble;
  timer = setTimeout(refresh, period);
}

let noteTimer = 0;

/**
 * Shows the outcome of a form. A problem stays until the next form, a click on it or Escape.
 * @param {string} done
 * @param {string} problem
 */
function say(done, problem) {
  clearTimeout(noteTimer);
  byID("done").textContent = done;
  byID("problem").textContent = problem;
  if (done) noteTimer = setTimeout(say, noteShownFor, "", "");
}

/** @type {{button: HTMLElement | null, at: number}} */
let lastSent = { button: null, at: -Infinity };

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const body = new URLSearchParams(/** @type {[string, string][]} */ ([...new FormData(form, button)]));
  form.ariaBusy = "true";
  for (const question of form.querySelectorAll(":popover-open")) /** @type {HTMLElement} */ (question).hidePopover();
  try {
    // A field named "action" hides the property of that name.
    const response = await ask(form.getAttribute("action") ?? "", { method: "POST", body, signal: AbortSignal.timeout(sendWithin) });
    /** @type {Reply} */
    const reply = await response.json();
    form.querySelector("[name=token]")?.setAttribute("value", reply.token);
    if (!reply.problem) {
      clear(form, body);
      lastSent = { button, at: performance.now() };
    }
    if (reply.next) {
      if (form.id === "signout") clearAll();
      location.assign(reply.next);
      return;
    }
    say(reply.done, reply.problem);
  } catch (error) {
    say("", error instanceof Refusal ? error.message : "The service did not answer. Send the form again: if it did arrive, it counts only once.");
  }
  form.ariaBusy = null;
  await refresh(form);
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  event.preventDefault();
  const repeated = event.submitter === lastSent.button && performance.now() - lastSent.at < doubleClick;
  if (!form.ariaBusy && !repeated) send(form, event.submitter);
});

for (const note of [byID("done"), byID("problem")]) note.addEventListener("click", () => say("", ""));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") say("", "");
});
document.addEventListener("visibilitychange", () => refresh());

say(byID("done").textContent, byID("problem").textContent);
timer = setTimeout(refresh, period);
