// Keeps the page fresh while it is in view. All markup comes from the server's
// template, and only the parts that have changed are replaced.
"use strict";

const period = 3000;
const gone = document.getElementById("gone");
let timer;

// A command is known by its text, so that one that is selected never turns into another.
const keyOf = node => [node.nodeName, node.id, node.dataset?.key, node.nodeName == "CODE" && node.textContent].join();

// rewrite changes only the middle of a text, which leaves a selection around it in place.
function rewrite(node, text) {
  const old = node.data, most = Math.min(old.length, text.length);
  let head = 0, tail = 0;
  while (head < most && old[head] == text[head]) head++;
  while (tail < most - head && old.at(-1 - tail) == text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// morph makes a node like another and keeps all that it can of it, and so the selection and the focus.
function morph(node, next) {
  if (node.isEqualNode(next)) {
    return;
  }
  if (node.nodeType != Node.ELEMENT_NODE) {
    return rewrite(node, next.data);
  }
  node.getAttributeNames().filter(name => !next.hasAttribute(name)).forEach(name => node.removeAttribute(name));
  next.getAttributeNames().forEach(name => node.setAttribute(name, next.getAttribute(name)));
  const rest = [...node.childNodes];
  for (const child of [...next.childNodes]) {
    // Text and white space are too alike to look ahead for.
    const at = rest.slice(0, child.nodeType == Node.ELEMENT_NODE ? undefined : 1).findIndex(old => keyOf(old) == keyOf(child));
    if (at < 0) {
      node.insertBefore(child, rest[0] ?? null);
    } else {
      rest.splice(0, at).forEach(old => old.remove());
      morph(rest.shift(), child);
    }
  }
  rest.forEach(old => old.remove());
}

function adopt(fresh) {
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    morph(part, fresh.getElementById(part.id));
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
  } catch (error) {
    report(error.name == "TimeoutError" ? "fetchagent does not answer." : "fetchagent has stopped, or cannot be reached.");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, period);
}

document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, period);
