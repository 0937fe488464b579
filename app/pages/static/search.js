// The Search page: what is searched with, which hits are ticked, and what is done with those.

import { $, call, make, notify } from "./common.js";
import { Cropper } from "./cropper.js";
import { cropsOf, Route } from "./route.js";

const form = $("#query");
const cropper = new Cropper($("canvas"), search);
const prompt = [...$("#results").children];
const confirmed = new Set();
let subject = {}; // either { image, box } or { cropId }
let helpers = []; // the confirmed hits that are searched with
const route = new Route($("#route"), routeQuery, confirm, showTicks);

async function takeBox() {
  if ($("canvas").hidden) return;
  if (subject.box !== cropper.box) startOver(); // Another box may hold another person.
  subject = { box: cropper.box, image: await cropper.cut() };
}

async function search() {
  await takeBox();
  htmx.trigger(form, "submit");
}

/** Add the person to a request's fields: the photo or the stored crop, and some confirmed hits. */
function describe(body, hits) {
  for (const id of new Set([subject.cropId, ...hits])) if (id) body.append("crop_id", id);
  if (!subject.image) return ["seen_camera", "seen_at"].forEach((name) => body.delete(name));
  body.append("image", subject.image);
  body.append("seen_site", form.elements.seen_camera.selectedOptions[0].dataset.site ?? "");
}

function routeQuery() {
  const body = new FormData(form);
  for (const name of ["k", "group", "rerank"]) body.delete(name);
  describe(body, [...confirmed].slice(1 - form.dataset.most));
  return body;
}

/** Forget the results and ticks, so that no export, hold or erasure takes in an earlier person. */
function startOver({ keepOutcome = false } = {}) {
  htmx.trigger(form, "htmx:abort");
  $("#results").replaceChildren(...prompt);
  if (!keepOutcome) $("#outcome").replaceChildren();
  confirmed.clear();
  route.clear();
  showTicks();
}

function show(photo) {
  $("canvas").hidden = !photo;
  $("#stored").hidden = photo;
  $("#hint").textContent = photo ? "Drag a box round the person" : "Searching with a stored crop";
  $("#query .primary").disabled = $("#trace").disabled = false;
  $("#seen").hidden = !photo;
  helpers = [];
}

async function take(file) {
  if (!file) return;
  try {
    await cropper.load(file);
  } catch {
    return notify(`${file.name} is not a picture that this browser can open. Give a JPEG or a PNG.`);
  }
  if (subject.image) form.elements.seen_camera.value = form.elements.seen_at.value = ""; // They were the last photo's.
  startOver();
  show(true);
  // A photo that is not much taller than wide is a scene, and waits for its box.
  if (cropper.photo.height > 1.5 * cropper.photo.width) await search();
}

function takeChosen() {
  const [file] = $("#photo").files;
  $("#photo").value = ""; // Otherwise choosing the same file again would do nothing.
  return take(file);
}

/** Tick the first of some crops that show one sighting, or untick them all. */
function confirm(cropIds, right) {
  if (right) confirmed.add(cropIds[0]);
  else for (const id of cropIds) confirmed.delete(id);
  $("#outcome").replaceChildren();
  showTicks();
  route.refine(confirmed);
}

function showTicks() {
  helpers = helpers.filter((id) => confirmed.has(id));
  for (const tile of document.querySelectorAll("[data-crop]")) {
    tile.querySelector("input").checked = cropsOf(tile).some((id) => confirmed.has(id));
  }
  const thumb = (id) =>
    make(
      "button",
      { type: "button", title: "Remove", onclick: () => confirm([id], false) },
      make("img", { className: "crop", src: `/crops/${id}/image?viewable=true`, alt: `Remove crop ${id}` }),
    );
  $("#confirmed").replaceChildren(...[...confirmed].map(thumb));
}

function theCase() {
  const { case: name, reason } = form.elements;
  return { case: name.value, reason: reason.value, crop_ids: [...confirmed].map(Number) };
}

$("#case").addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  for (const [name, value] of Object.entries(theCase())) {
    for (const one of [value].flat()) ctx.request.body.append(name, one);
  }
});
$("#hold").addEventListener("click", async () => {
  const unsaid = [form.elements.case, form.elements.reason].find((field) => !field.value.trim());
  if (unsaid) {
    unsaid.closest("details").open = true;
    unsaid.focus();
    return notify("A hold needs a case and a reason. Give both.");
  }
  const { crops, expires_at } = await (await call("/holds", theCase())).json();
  const text = `${crops} crops are kept until ${expires_at.slice(0, 10)}.`;
  $("#outcome").replaceChildren(make("p", { className: "banner good" }, text));
});
form.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  const { body } = ctx.request;
  describe(body, helpers);
  for (const id of confirmed) body.append("confirmed", id);
});
$("#query .primary").addEventListener("click", (event) => (event.preventDefault(), search()));
$("#trace").addEventListener("click", async () => form.reportValidity() && (await takeBox(), route.trace()));
$("#photo").addEventListener("change", takeChosen);
document.body.addEventListener("erased", () => startOver({ keepOutcome: true }));
addEventListener("paste", (event) => take(event.clipboardData.files[0]));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => (event.preventDefault(), take(event.dataTransfer.files[0])));

$("#results").addEventListener("click", ({ target }) => {
  const cropId = target.closest("[data-crop]")?.dataset.crop;
  if (cropId && target.matches("input")) confirm([cropId], target.checked);
  if (cropId && target.matches("button")) {
    if (!confirmed.has(cropId)) startOver();
    subject = { cropId };
    $("#stored").src = `/crops/${cropId}/image?viewable=true`;
    show(false);
    search();
  }
});
$("#again").addEventListener("click", () => {
  helpers = [...confirmed].slice(1 - form.dataset.most);
  search();
});
$("#case").addEventListener("submit", async (event) => {
  event.preventDefault();
  const response = await call("/export", theCase());
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: `${theCase().case || "case"}.zip` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

// On a slow connection a photo can be chosen before this script runs, or before htmx has started.
htmx.process(form);
takeChosen();
