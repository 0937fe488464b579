// Upload any number of files, a few at a time.

import { $, call, make } from "./common.js";

const AT_ONCE = 100;

$("#upload")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, files = [...form.elements.files.files];
  const [button, bar] = form.querySelectorAll("button, progress");
  const name = `${form.elements.camera.value} ${new Date().toISOString()}`;
  let accepted = 0, duplicates = 0;
  const reasons = [];
  Object.assign(bar, { hidden: false, max: files.length, value: 0 });
  button.disabled = true;
  try {
    for (let start = 0; start < files.length; start += AT_ONCE) {
      const part = new FormData(form);
      part.delete("files");
      part.set("name", name);
      files.slice(start, start + AT_ONCE).forEach((file) => part.append("files", file));
      try {
        const result = await (await call("/batches", part)).json();
        accepted += result.accepted;
        duplicates += result.duplicates;
        reasons.push(...result.rejected.map((rejected) => rejected.reason), ...(result.warnings ?? []));
      } catch (error) {
        if (error.status !== 422) throw error;
        reasons.push(error.message);
      }
      bar.value = start + AT_ONCE;
    }
    form.elements.files.value = "";
  } finally {
    bar.hidden = true;
    button.disabled = false;
    const summary = `${accepted} were stored, and ${duplicates} were there already.`;
    const className = `banner ${reasons.length || bar.value < bar.max ? "warn" : "good"}`;
    const list = make("ul", {}, ...reasons.map((reason) => make("li", {}, reason)));
    $("#uploaded").replaceChildren(make("div", { className }, summary, list));
  }
  if ($("#stored")) {
    const { counts } = await (await call("/status")).json();
    $("#stored").textContent = `${counts.crops.toLocaleString("en")} crops`;
  }
});
