/** @returns {{complete: boolean, elements: number}} */
function progress() {
  return { complete: document.readyState === "complete", elements: document.getElementsByTagName("*").length };
}
