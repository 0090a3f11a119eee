// <live-view data-path="…"> shows a browser of the service. With data-sites it also passes on the mouse and the keys.
// All that it holds is in a shadow root, which the page's live updates leave alone.

/** @typedef {Record<string, string | number | boolean>} ViewEvent */

const width = 1280;
const height = 900;
const retryMillis = 1000;
/** A finger that has moved further than this, in pixels, scrolls and does not click. */
const tapSlack = 8;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Node[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {MouseEvent | KeyboardEvent} event
 * @returns {number} with Command as Control, since the service's browser runs on Linux
 */
function modifiersOf(event) {
  return (event.altKey ? 1 : 0) | (event.ctrlKey || event.metaKey ? 2 : 0) | (event.shiftKey ? 8 : 0);
}

class LiveView extends HTMLElement {
  #canvas = make("canvas", { width, height, role: "img", ariaLabel: "The page in the browser" });
  #address = make("span", { className: "address" });
  #note = make("p", { className: "remark banner warn", role: "status" });
  #window = make("div", { className: "window" }, this.#canvas);
  #bar = make("div", { className: "toolbar" }, this.#address);
  /** @type {ViewEvent[]} */
  #unsent = [];
  #sending = false;

  connectedCallback() {
    if (this.shadowRoot) return;
    const sheets = ["admin", "browser"].map((name) => make("link", { rel: "stylesheet", href: `/static/${name}.css` }));
    this.attachShadow({ mode: "open" }).append(...sheets, this.#bar, this.#window, this.#note);
    if (this.dataset.sites) this.#takeInput(this.dataset.sites.split(" "));
    this.#addButton("Zoom", () => this.#window.classList.toggle("zoomed"));
    void this.#showFrames();
  }

  /**
   * @param {string} label
   * @param {() => void} onclick
   */
  #addButton(label, onclick) {
    this.#bar.append(make("button", { type: "button", textContent: label, onclick }));
  }

  /**
   * @param {string} rest
   * @returns {string} the address below the session's root, which is the first two parts of every page's path
   */
  #url(rest) {
    return [...location.pathname.split("/").slice(0, 3), this.dataset.path, rest].join("/");
  }

  async #showFrames() {
    let after = "0";
    while (this.isConnected) {
      const response = document.hidden ? null : await fetch(this.#url(`frame?after=${after}`)).catch(() => null);
      if (response?.status === 409 || response?.status === 401) {
        this.#note.textContent = response.status === 409 ? await response.text() : "You are signed out.";
        this.#canvas.getContext("2d")?.clearRect(0, 0, width, height);
        return;
      }
      if (!response?.ok) {
        await new Promise((resolve) => setTimeout(resolve, retryMillis));
        continue;
      }
      const header = (/** @type {string} */ name) => decodeURIComponent(response.headers.get(name) ?? "");
      if (header("X-Note") || header("X-Address") !== this.#address.textContent) this.#note.textContent = header("X-Note");
      this.#address.textContent = header("X-Address");
      after = header("X-Frame");
      const picture = response.status === 200 ? await response.blob().then(createImageBitmap).catch(() => null) : null;
      if (picture) this.#canvas.getContext("2d")?.drawImage(picture, 0, 0, width, height);
      picture?.close();
    }
  }

  /**
   * Sends one request at a time, so that events arrive in order.
   * @param {ViewEvent} event
   */
  async #send(event) {
    if (event.type === "move" && this.#unsent.at(-1)?.type === "move") this.#unsent.pop();
    this.#unsent.push(event);
    if (this.#sending) return;
    this.#sending = true;
    while (this.#unsent.length > 0) {
      const body = JSON.stringify(this.#unsent.splice(0, 200));
      const response = await fetch(this.#url("input"), { method: "POST", body }).catch(() => null);
      if (!response?.ok) {
        this.#unsent = [];
        this.#note.textContent = response?.status === 409 ? await response.text() : "Some of your input did not arrive. Check the fields, and type it again.";
      }
    }
    this.#sending = false;
  }

  /** @param {string[]} sites */
  #takeInput(sites) {
    // As a field for a password, it keeps a phone's keyboard from learning what is typed.
    const keys = make("input", { className: "keys", type: "password", autocomplete: "off", ariaLabel: "Keys for the page. Escape leaves it." });
    this.#window.prepend(keys);
    this.#addButton("Back", () => this.#send({ type: "back" }));
    for (const [site, origin] of sites.entries()) {
      this.#addButton(sites.length > 1 ? new URL(origin).host : "Start page", () => this.#send({ type: "site", site }));
    }
    this.#takeKeys(keys);
    this.#takePointer(keys);
  }

  /** @param {HTMLInputElement} keys */
  #takeKeys(keys) {
    keys.addEventListener("keydown", (event) => {
      const { key, code, keyCode } = event;
      const isShortcut = (event.ctrlKey || event.metaKey) && !event.altKey;
      // Pasted and composed text comes as input.
      if (event.isComposing || ["Unidentified", "Dead", "Process"].includes(key) || (isShortcut && key.toLowerCase() === "v")) return;
      event.preventDefault();
      const text = [...key].length === 1 && !isShortcut ? key : "";
      void this.#send({ type: "key", key, code, keyCode, text, modifiers: text ? 0 : modifiersOf(event) });
      if (key === "Escape") keys.blur();
    });
    const flush = () => {
      if (keys.value) void this.#send({ type: "text", text: keys.value });
      keys.value = "";
    };
    keys.addEventListener("compositionend", flush);
    keys.addEventListener("input", (event) => {
      if (!(event instanceof InputEvent && event.isComposing)) flush();
    });
  }

  /** @param {HTMLInputElement} keys */
  #takePointer(keys) {
    const canvas = this.#canvas;
    const scale = () => width / canvas.getBoundingClientRect().width;
    const at = (/** @type {MouseEvent} */ event) => {
      const box = canvas.getBoundingClientRect();
      return { x: Math.round((event.clientX - box.left) * scale()), y: Math.round((event.clientY - box.top) * scale()), modifiers: modifiersOf(event) };
    };
    // A tap gives these mouse events too.
    canvas.addEventListener("mousedown", (event) => {
      if (event.button !== 0) return;
      event.preventDefault();
      keys.focus({ preventScroll: true });
      void this.#send({ type: "down", held: true, clicks: event.detail, ...at(event) });
    });
    canvas.addEventListener("mouseup", (event) => {
      if (event.button === 0) void this.#send({ type: "up", clicks: event.detail, ...at(event) });
    });
    canvas.addEventListener("mousemove", (event) => this.#send({ type: "move", held: event.buttons === 1, ...at(event) }));
    const wheel = (/** @type {WheelEvent} */ event) => {
      event.preventDefault();
      void this.#send({ type: "wheel", down: event.deltaY, ...at(event) });
    };
    canvas.addEventListener("wheel", wheel, { passive: false });
    // A finger that moves up or down scrolls the page in the browser, and one that moves sideways pans the zoomed picture.
    canvas.style.touchAction = "pan-x pinch-zoom";
    let lastY = 0;
    canvas.addEventListener("pointerdown", (event) => {
      lastY = event.clientY;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerType !== "touch" || Math.abs(event.clientY - lastY) < tapSlack) return;
      void this.#send({ type: "wheel", down: (lastY - event.clientY) * scale(), ...at(event) });
      lastY = event.clientY;
    });
  }
}

customElements.define("live-view", LiveView);
