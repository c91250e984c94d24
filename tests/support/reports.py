"""Making a simulation's page in this process, and reading its drawings and tables back."""

import html
import re
from collections import Counter
from typing import NamedTuple

from offerkit.cli.html_report import html_report
from offerkit.simulation.simulate import Simulator

WIDTH = 100_000


def cases_of(workload, *cases, state=None, until=None):
    """Each case is a cluster, or a cluster and settings."""
    pairs = [case if isinstance(case, tuple) else (case, None) for case in cases]
    done = Simulator(workload, state, (), "kubernetes", False, until).compare(pairs)
    return {f"run {number}": case for number, case in enumerate(done)}


def page_of(*files, **options):
    return html_report("t", cases_of(*files, **options))


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup)).strip()


def section(page, name):
    return re.search(rf'<section id="{name}">(.*?)</section>', page, re.S)[1]


def tables(markup):
    return [
        [list(map(text_of, re.findall(r"<t[hd]\b.*?</t[hd]>", row, re.S))) for row in rows]
        for table in re.findall(r"<table.*?</table>", markup, re.S)
        for rows in [table.split("<tr>")[1:]]
    ]


def boxes(path):
    """Each as its left, right, top and bottom."""
    found = (map(int, each) for each in re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", path))
    return [(x, x + width, y, y + height) for x, y, width, height in found]


class Band(NamedTuple):
    lanes: list
    bars: list  # Each its first class, its title and its boxes.

    def areas(self):
        """By the start of the title and by lane, as shares of a lane of the axis' full width."""
        areas = Counter()
        for _, title, own in self.bars:
            for left, right, top, bottom in own:
                [lane] = [n for n, b in enumerate(self.lanes) if b[2] <= top and bottom <= b[3]]
                whole = WIDTH * (self.lanes[lane][3] - self.lanes[lane][2])
                areas[re.split("[:, ]", title)[0], lane] += (right - left) * (bottom - top) / whole
        return dict(areas)

    def overlaps(self):
        every = sorted(box for _, _, own in self.bars for box in own)
        return [
            (a, b)
            for n, a in enumerate(every)
            for b in every[n + 1 :]
            if b[0] < a[1] and a[2] < b[3] and b[2] < a[3]
        ]


def drawn(page, run="A"):
    """The bands of each node, by their subject."""
    nodes = {}
    for node in section(page, f"nodes-{run}").split('<div class="node">')[1:]:
        bands = nodes[text_of(re.search('<h3>(.*?) <span class="soft">', node)[1])] = {}
        for subject, svg in re.findall(r'aria-label="(.*?) over time">(.*?)</svg>', node, re.S):
            lanes = "".join(re.findall('class="free" d="(.*?)"', svg))
            bars = re.findall(r'<path class="(\w+)[^"]*" d="([^"]*)"><title>(.*?)</title>', svg)
            bands[subject] = Band(boxes(lanes), [(k, text_of(t), boxes(d)) for k, d, t in bars])
    return nodes
