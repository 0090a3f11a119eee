// Runs before a page is drawn. It keeps the second click of a double click off whatever has
// come to lie under the pointer, and leads a bookmark into the session.

{
  const pause = 1000; // milliseconds
  const reach = 32; // pixels

  /** @typedef {{x: number, y: number, at: number, button: Element | null}} Click */

  const carried = sessionStorage.getItem("click");
  sessionStorage.removeItem("click");
  /**
   * The last click that counted. One that led to this page counts from when the page is first drawn.
   * @type {Click | null}
   */
  let last = carried ? { ...JSON.parse(carried), at: Infinity, button: null } : null;
  requestAnimationFrame(() => {
    if (last?.at === Infinity) last.at = performance.now();
  });

  addEventListener("click", (event) => {
    if (event.detail === 0 || !(event.target instanceof Element)) return; // it came from the keyboard
    const button = event.target.closest("button");
    const [x, y, at] = [event.clientX, event.clientY, event.timeStamp];
    // The same button may be pressed again, as the service counts a form once.
    if (button && last && button !== last.button && at - last.at < pause && Math.hypot(x - last.x, y - last.y) < reach) {
      event.preventDefault();
      return;
    }
    last = { x, y, at, button };
    sessionStorage.setItem("click", JSON.stringify({ x, y }));
  }, { capture: true });

  // A page that the Back button has revived would send forms that have been counted already.
  addEventListener("pageshow", (event) => {
    if (event.persisted) location.reload();
  });

  // Unlike a cookie, local storage is closed to the other ports of this host.
  const root = location.pathname.match(/^\/s\/\w+(?=\/)/)?.[0] ?? "";
  const known = localStorage.getItem("root");
  const session = document.documentElement.dataset.session;
  if (session === "open") {
    localStorage.setItem("root", root);
  } else if (session === "none" && known === root) {
    localStorage.removeItem("root");
  } else if (session === "none" && known) {
    location.replace(known + location.pathname.slice(root.length) + location.search);
  }
}
