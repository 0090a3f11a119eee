// Keeps what a person points at where it is while the page changes around it.

import { typedIn } from "./drafts.js";
import { morphChildren } from "./morph.js";

/** For how many milliseconds a button that has come to lie under the pointer takes no click. */
const settling = 1000;

/** @type {{x: number, y: number} | null} */
let mouse = null;
/** @type {WeakMap<Element, {at: number, underMouse: boolean}>} */
const arrivals = new WeakMap();

addEventListener("pointermove", (event) => {
  mouse = event.pointerType === "touch" ? null : { x: event.clientX, y: event.clientY };
});
document.documentElement.addEventListener("pointerleave", () => {
  mouse = null;
});

// Where a finger is about to land is not known, so any button that has just moved ignores it.
addEventListener("click", (event) => {
  const button = event.target instanceof Element && event.detail > 0 ? event.target.closest("button") : null;
  const arrival = button && arrivals.get(button);
  if (arrival && performance.now() - arrival.at < settling && (arrival.underMouse || event.pointerType === "touch")) event.preventDefault();
}, { capture: true });

/** @returns {Element | null} */
function underMouse() {
  return mouse && document.elementFromPoint(mouse.x, mouse.y);
}

/**
 * @param {Element} element
 * @returns {string}
 */
function placeOf(element) {
  const { x, y } = element.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)}`;
}

/**
 * Returns an element and its ancestors below main, each with its height in the window.
 * @param {HTMLElement} main
 * @param {Element | null} element
 * @returns {{element: Element, top: number}[]}
 */
function anchors(main, element) {
  const found = [];
  for (let each = element; each && each !== main && main.contains(each); each = each.parentElement) {
    found.push({ element: each, top: each.getBoundingClientRect().top });
  }
  return found;
}

/**
 * Scrolls an element back to a height in the window. Where the page has too little to scroll, it gets room.
 * @param {HTMLElement} main
 * @param {{element: Element, top: number} | undefined} anchor
 */
function putBack(main, anchor) {
  main.style.marginTop = document.body.style.minHeight = "";
  if (!anchor) return;
  const shift = anchor.element.getBoundingClientRect().top - anchor.top;
  if (Math.abs(shift) < 1) return;
  const target = scrollY + shift;
  if (target < 0) main.style.marginTop = `${-target}px`;
  else document.body.style.minHeight = `${target + innerHeight}px`;
  scrollTo(scrollX, Math.max(target, 0));
}

const urgent = ".proposal:not([data-ended]), #faults .banner";
/**
 * The urgent things that have appeared above the window.
 * @type {Element[]}
 */
let unseen = [];

function pointToUnseen() {
  unseen = unseen.filter((element) => element.isConnected && element.matches(urgent) && element.getBoundingClientRect().top < 0);
  document.getElementById("above")?.toggleAttribute("hidden", unseen.length === 0);
}

addEventListener("scroll", pointToUnseen, { passive: true });

/**
 * Updates main from a fresh copy.
 * @param {HTMLElement} main
 * @param {Element} fresh
 * @param {HTMLFormElement} [sent] a form that the person has just sent, and so expects to change
 */
export function update(main, fresh, sent) {
  const pointed = underMouse();
  const pressable = pointed?.closest("button");
  const focused = anchors(main, document.activeElement);
  // A mouse on blank space, or a focus that is out of sight, holds nothing.
  const held = pointed?.closest("main :is(.card, a, button, input, select, textarea)") ?? null;
  const inSight = focused[0] && focused[0].top >= 0 && focused[0].top < innerHeight;
  const anchored = held ? anchors(main, pointed) : inSight ? focused : [];
  const places = new Map([...main.querySelectorAll("button")].map((button) => [button, placeOf(button)]));
  const known = new Set(main.querySelectorAll(urgent));

  morphChildren(main, fresh, {
    stays: (element) => typedIn(element).length > 0 || (element.matches("[id], [data-key]") && element.contains(held) && !element.contains(sent ?? null)),
    row: pressable && pressable.form !== sent ? pressable.parentElement : null,
  });

  putBack(main, anchored.find(({ element }) => element.isConnected));
  unseen.push(...new Set(main.querySelectorAll(urgent)).difference(known));
  pointToUnseen();
  const refuge = focused.find(({ element }) => element.isConnected && !element.matches(":disabled"))?.element;
  if (refuge instanceof HTMLElement && refuge !== document.activeElement) {
    if (refuge.tabIndex < 0) refuge.tabIndex = -1;
    refuge.focus({ preventScroll: true });
  }
  const nowPressable = underMouse()?.closest("button");
  for (const button of main.querySelectorAll("button")) {
    const arrived = button === nowPressable && button !== pressable;
    if (arrived || places.get(button) !== placeOf(button)) arrivals.set(button, { at: performance.now(), underMouse: arrived });
  }
}
