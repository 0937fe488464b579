// What every page shares: notices, and calling the API.

export const $ = (selector) => document.querySelector(selector);
const UNREACHABLE = "The server did not answer. Check the connection, and try again.";

/** Make an element with these properties. Text is set as text, never as markup. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function notify(text) {
  const close = make("button", { className: "quiet" }, "Close");
  close.dataset.dismiss = "";
  $("#notice").replaceChildren(make("p", {}, text), close);
}

/** Send a form or JSON, or else GET. A failure throws its cause and remedy. */
export async function call(url, body) {
  const json = body && !(body instanceof FormData);
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { "HX-Request": "true", ...(json && { "Content-Type": "application/json" }) },
    body: json ? JSON.stringify(body) : body,
  }).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (response.status === 401 || response.headers.has("HX-Redirect")) location.assign("/ui/sign-in");
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: UNREACHABLE }));
  throw Object.assign(new Error(problem.detail), { status: response.status });
}

addEventListener("unhandledrejection", (event) => notify(event.reason.message));
document.addEventListener("htmx:error", () => notify(UNREACHABLE));
document.addEventListener("htmx:before:request", () => $("#notice").replaceChildren());
$("#notice").addEventListener("click", (event) => {
  if ("dismiss" in event.target.dataset) $("#notice").replaceChildren();
});
