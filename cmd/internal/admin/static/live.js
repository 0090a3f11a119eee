// Keeps the parts of a page that are marked data-live up to date. It replaces only what
// has changed, and never what someone is typing in. The page works without it.
"use strict";

const period = 2000;
const title = document.title;
const token = document.querySelector("[name=token]")?.value;
const shown = new WeakMap(); // an element's markup as the server last sent it

function inUse(element) {
  const fields = [...element.querySelectorAll("input:not([type=hidden]), textarea")];
  return fields.some((field) => field.value !== "" || field === document.activeElement);
}

function remember(element) {
  for (const each of [element, ...element.querySelectorAll("[data-key], [data-part]")]) shown.set(each, each.outerHTML);
}

function update(old, fresh) {
  if (shown.get(old) === fresh.outerHTML) return;
  const parts = fresh.querySelectorAll("[data-part]");
  if (parts.length > 0) {
    for (const part of parts) {
      const same = old.querySelector(`[data-part="${part.dataset.part}"]`);
      if (same) update(same, part);
    }
  } else if (!inUse(old)) {
    const focused = [...old.querySelectorAll("a")].find((link) => link === document.activeElement);
    remember(fresh);
    old.replaceWith(fresh);
    if (focused) [...fresh.querySelectorAll("a")].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
  }
}

// A proposal that was settled elsewhere stays in place, so that no other card's button
// slides under the pointer.
function retire(element) {
  if (!element.hasAttribute("data-keep")) return element.remove();
  if (element.classList.contains("settled")) return;
  element.classList.add("settled");
  for (const button of element.querySelectorAll("button")) button.disabled = true;
  Object.assign(element.querySelector(".head .badge"), { className: "badge plain", textContent: "settled elsewhere" });
}

function merge(region, fresh) {
  const old = new Map([...region.children].map((child) => [child.dataset.key, child]));
  for (const child of [...fresh.children]) {
    const same = old.get(child.dataset.key);
    old.delete(child.dataset.key);
    if (same) {
      update(same, child);
    } else {
      remember(child);
      region.append(child);
    }
  }
  old.forEach(retire);
}

function showWaiting() {
  const waiting = document.querySelector("[data-waiting]")?.dataset.waiting;
  document.title = waiting > 0 ? `(${waiting}) ${title}` : title;
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    if (document.hidden) return;
    const response = await fetch(location.href, { headers: { "X-Refresh": token }, signal: AbortSignal.timeout(10000) });
    if (!response.ok) throw new Error(response.status === 401 ? "Your session has ended." : "The service answers with an error.");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const region of document.querySelectorAll("[data-live]")) {
      merge(region, page.querySelector(`[data-live="${region.dataset.live}"]`));
    }
    showWaiting();
    offline.hidden = true;
  } catch (error) {
    offline.textContent = (error.name === "Error" ? error.message : "The service cannot be reached.") + " This page may be out of date.";
    offline.hidden = false;
  } finally {
    setTimeout(refresh, period);
  }
}

const regions = document.querySelectorAll("[data-live]");
regions.forEach(remember);
showWaiting();
if (regions.length > 0) setTimeout(refresh, period);
