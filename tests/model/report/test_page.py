import re
from base64 import b64decode
from xml.etree import ElementTree

from cassubts.model.report.figures import log_scale, picture
from cassubts.model.report.page import Cell, Facts, Finding, Grid, Note, Section, render

ODD = '<script>alert("x")</script> $a_{ & $ 微博'


def texts(drawn):
    svg = ElementTree.fromstring(b64decode(drawn.uri.partition(",")[2]))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_text_stays_text_in_every_block():
    drawn = picture(lambda figure: figure.subplots(), ODD)
    grid = Grid([ODD, ODD], [[ODD, Cell(ODD, ODD, strong=True)]], ODD)
    blocks = [ODD, Note(ODD), Finding(ODD, ODD, ODD, ODD), grid, Facts({ODD: ODD}), drawn]
    page = render(ODD, ODD, [Section(ODD, blocks), Section("A second, so that there is a menu", [])])
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 21


def test_the_page_asks_for_nothing_outside():
    page = render("a", "b", [Section("c", [picture(lambda figure: figure.subplots(), "d")]), Section("e", [])])
    assert {address[:5] for address in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:", "#sect"}
    assert "url(" not in page


def test_text_stays_text_in_a_figure(recwarn):
    assert ODD + "\ufffd" in texts(picture(lambda figure: figure.suptitle(ODD + "\x01"), ""))
    assert not recwarn


def test_a_log_axis_has_plain_numbers():
    def draw(figure):
        axes = figure.subplots()
        axes.plot([1, 10_000])
        log_scale(axes, "y")

    assert {"10", "1,000"} <= set(texts(picture(draw, "")))
