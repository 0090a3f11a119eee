/**
 * @this {HTMLElement}
 * @returns {void}
 */
function reveal() {
  this.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
}
