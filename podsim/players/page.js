const byId = (id) => document.getElementById(id);

// Run `actions[key]` when a key is pressed. Space still presses a focused button, and lists and text boxes keep their keys.
function listenFor(actions) {
  document.onkeydown = (event) => {
    const taken = event.target.closest(event.key === " " ? "button, summary, select, [type=search]" : "select, [type=search]");
    if (taken || !(event.key in actions) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault(); // A focused slider would act on the key as well.
    actions[event.key](event);
  };
}
