// A person's route on the Search page, which is worked out again at each tick.

import { call } from "./common.js";

const MOST_WRONG = 32;

/** The crops that a result or a sighting stands for, the pictured one first. */
export const cropsOf = ({ dataset }) => (dataset.crops ?? dataset.crop).split(" ");

export class Route {
  #wrong = new Set();
  #open = false;
  #asked = 0;

  /** `query` gives the request's fields, `confirm` ticks or unticks, and `shown` follows a drawing. */
  constructor(element, query, confirm, shown) {
    Object.assign(this, { element, query, shown });
    element.addEventListener("click", ({ target }) => {
      const sighting = target.closest("[data-crop]");
      if (target.id === "forgive") {
        this.#wrong.clear();
        this.trace();
      } else if (sighting && target.matches("input, button")) {
        if (target.matches("button")) this.#wrong.add(sighting.dataset.crop);
        confirm(cropsOf(sighting), Boolean(target.checked));
      }
    });
  }

  async trace() {
    const body = this.query();
    const own = body.getAll("crop_id");
    const wrong = [...this.#wrong].filter((id) => !own.includes(id));
    for (const id of wrong.slice(-MOST_WRONG)) body.append("wrong_crop_id", id);
    const mine = ++this.#asked;
    this.#open = true;
    this.element.ariaBusy = "true";
    try {
      const text = await (await call("/ui/search/route", body)).text();
      if (mine !== this.#asked) return; // A later tick, or another person, has overtaken it.
      this.element.replaceChildren(...new DOMParser().parseFromString(text, "text/html").body.children);
      this.shown();
    } finally {
      if (mine === this.#asked) this.element.ariaBusy = null;
    }
  }

  refine(confirmed) {
    this.#wrong = this.#wrong.difference(confirmed);
    if (this.#open) this.trace();
  }

  clear() {
    this.#asked++;
    this.#open = false;
    this.#wrong.clear();
    this.element.replaceChildren();
    this.element.ariaBusy = null;
  }
}
