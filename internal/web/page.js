// Keeps the page fresh while it is in view. All markup comes from the server's
// template, and only the parts that have changed are replaced.
"use strict";

const period = 3000;
const gone = document.getElementById("gone");
let timer;

function adopt(fresh) {
  document.title = fresh.title;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    // Someone may be copying a fix, or be on a link.
    const inUse = !selection.isCollapsed && selection.containsNode(part, true) || part.querySelector(":focus-visible");
    if (next && !inUse && next.innerHTML !== part.innerHTML) {
      part.replaceChildren(...next.childNodes);
    }
  }
}

function report(trouble) {
  const text = trouble && `${trouble} This is how things stood at ${document.querySelector("time").textContent}.`;
  if (gone.textContent !== text) {
    gone.textContent = text;
  }
  if (trouble) {
    document.title = "Not answering · fetchagent";
  }
}

async function refresh() {
  if (document.hidden) {
    return;
  }
  try {
    const reply = await fetch(location.pathname, { signal: AbortSignal.timeout(15000) });
    const text = await reply.text();
    if (reply.ok) {
      adopt(new DOMParser().parseFromString(text, "text/html"));
    }
    report(reply.ok ? "" : text.trim() + ".");
  } catch {
    report("fetchagent has stopped, or does not answer.");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, period);
}

document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, period);
