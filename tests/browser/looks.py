"""Checks of how a page is drawn. Each returns what is wrong."""

# WCAG 2: 1.4.3 asks 4.5 to 1 of text, by the relative luminance of sRGB.
_POOR_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function luminance(layers) {
    for (const colour of ["white", ...layers]) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  }
  const behind = (at) =>
    (at ? [...behind(at.parentElement), getComputedStyle(at).backgroundColor] : []);
  const hasText = (element) =>
    [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  const poor = [];
  for (const element of document.querySelectorAll("body *")) {
    if (!hasText(element) || !element.getClientRects().length) continue;
    const paper = behind(element), ink = [...paper, getComputedStyle(element).color];
    const [dark, light] = [luminance(paper), luminance(ink)].sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    if (ratio < 4.5) poor.push(`${ratio.toFixed(2)}: ${element.textContent}`);
  }
  return poor;
}"""

# A word is a run of letters and digits. One that is broken has boxes on two lines.
_BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
  for (const range = new Range(); texts.nextNode(); ) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/[a-z0-9]{2,}/gi)) {
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""

_OVERFLOWS = """() => [...document.querySelectorAll("html, .wide, .scroll, #map, #map a")]
  .filter((each) => each.scrollWidth > each.clientWidth + 1)
  .map((each) => each.tagName + " " + each.textContent.slice(0, 60))"""


def poor_contrast(page):
    found = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        found += (f"{scheme} {each}" for each in page.evaluate(_POOR_CONTRAST))
    return found


def broken_words(page):
    return page.evaluate(_BROKEN_WORDS)


def overflows(page):
    """What is cut off, or has to be scrolled sideways."""
    return page.evaluate(_OVERFLOWS)
