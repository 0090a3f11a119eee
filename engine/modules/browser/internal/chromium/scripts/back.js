/** @returns {void} */
function back() {
  history.back();
}
