// Show the next question at once, and send the answers behind it, one at a time and in order.

import { $, call, notify } from "./common.js";

const deck = $("#deck");
const answered = new Set();
let sending = Promise.resolve();

/** Take in the questions that the page lacks, or start afresh with one of them first. */
async function deal({ afresh = false, first } = {}) {
  const page = new DOMParser().parseFromString(await (await call("/ui/label")).text(), "text/html");
  if (!page.querySelector("#tally")) return; // signed out
  if (afresh) deck.replaceChildren();
  for (const card of page.querySelectorAll("[data-question]")) {
    const id = card.dataset.question;
    if (answered.has(id) || deck.querySelector(`[data-question="${id}"]`)) continue;
    deck[id === first ? "prepend" : "append"](card);
  }
  $("#tally").replaceWith(page.querySelector("#tally"));
}

function inTurn(work) {
  const mine = (sending = sending.then(work).catch((error) => notify(error.message)));
  deck.ariaBusy = "true";
  mine.then(() => mine === sending && (deck.ariaBusy = null));
}

function answer(answer) {
  const card = deck.firstElementChild;
  if (!card) return;
  const id = card.dataset.question;
  answered.add(id);
  card.remove();
  inTurn(async () => {
    try {
      await call(`/labels/queue/${id}`, { answer });
    } catch (error) {
      // Unless the server refused it, the answer was not saved, so it is asked again.
      if (!(error.status < 500)) {
        answered.delete(id);
        deck.prepend(card);
        throw error;
      }
      notify(error.message);
    }
    await deal();
  });
}

function undo() {
  deck.replaceChildren(); // so that no key answers a question that is about to be replaced
  inTurn(async () => {
    let first;
    try {
      first = String((await (await call("/labels/queue/undo", {})).json()).id);
      answered.delete(first);
    } finally {
      await deal({ afresh: true, first });
    }
  });
}

for (const button of document.querySelectorAll("#answers button")) {
  button.addEventListener("click", () => (button.value === "undo" ? undo() : answer(button.value)));
}
addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  $(`#answers [aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
});
