// Preact, drawing so that a refresh takes nothing from the reader. It never parses users' text.
import htm from "./vendor/htm.js";
import { h, options } from "./vendor/preact.js";

export { render } from "./vendor/preact.js";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
export const html = htm.bind(h);

const LONGEST_PRESS_MS = 6000; // In case the release goes unheard.
let released = Promise.resolve(), release = () => {};

// A click is lost if its link moves between the press and the release.
addEventListener("pointerdown", ({ target, button }) => {
  release();
  if (button || target.closest?.("select")) return; // A native menu swallows the release.
  released = new Promise((resolve) => setTimeout((release = resolve), LONGEST_PRESS_MS));
}, true);
for (const end of ["pointerup", "pointercancel", "change", "keydown"]) {
  addEventListener(end, () => setTimeout(release), true);
}

// A selection collapses when the text at one of its ends changes, or its row moves.
function keepingSelection(draw) {
  const selection = getSelection(), { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const selected = String(selection), wasSelected = !selection.isCollapsed;
  const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
  draw();
  if (wasSelected && String(selection) !== selected && anchorNode.isConnected && focusNode.isConnected) {
    selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
}

// Where the focused element goes, the keyboard goes on from its section.
function keepingFocus(draw) {
  const focused = document.activeElement, section = focused?.closest("section");
  draw();
  if (document.activeElement === document.body) (focused?.isConnected ? focused : section)?.focus({ preventScroll: true });
}

options.debounceRendering = (draw) => released.then(() => keepingSelection(() => keepingFocus(draw)));
