import base64
import re
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from sitecascade.report.page import Page, escape_math_text

MARKUP = '<b title="x">&amp;'


def test_every_string_stays_text_and_no_external_resource_is_loaded():
    page = Page(MARKUP, MARKUP)
    image = np.zeros((4, 4, 3), np.uint8)
    for add in (page.heading, page.text, page.note):
        add(MARKUP)
    page.facts({MARKUP: MARKUP})
    page.table([MARKUP], [[MARKUP]])
    page.image(image, MARKUP)
    page.gallery([(image, MARKUP)])
    html = page.html()
    assert "<b " not in html
    assert html.count("&lt;b title=&#34;x&#34;&gt;&amp;amp;") == 14
    assert [source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', html)] == ["data:image/"] * 2


def test_tables_round_floats_and_mark_a_row():
    page = Page("t")
    page.table(["a", "b", "c"], [[1, 0.12345, None], [2, float("nan"), "x"]], highlight=1)
    assert "<tr><td>1</td><td>0.123</td><td>-</td></tr>" in page.html()
    assert '<tr class="highlight"><td>2</td><td>-</td>' in page.html()


@pytest.mark.filterwarnings("error")
def test_names_in_plots_stay_text_and_matplotlib_keeps_its_settings():
    page = Page("t")
    fonts = matplotlib.rcParams["svg.fonttype"]
    had_pyplot = "matplotlib.pyplot" in sys.modules
    ax = page.plot()
    for name in (r"$\oops$ <b>", "_hidden", "工人\x00"):
        ax.plot([0, 1], label=escape_math_text(name))
    ax.legend()
    svg = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]*)", page.html())[1])
    assert {r"$\oops$ <b>", "_hidden", "工人"} <= {text.strip() for text in ElementTree.fromstring(svg).itertext()}
    assert (matplotlib.rcParams["svg.fonttype"], "matplotlib.pyplot" in sys.modules) == (fonts, had_pyplot)
