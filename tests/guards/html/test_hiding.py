import pytest

from agentguard import HtmlSanitizer
from tests.guards.html.css_cases import HIDDEN, SHOWN

sanitize = HtmlSanitizer().sanitize
# Large sheets are sieved and indexed, and must give the same answers.
PADDING = "".join(f"[data-unused='{n}']{{display:none}}" for n in range(420))


def with_padding(page):
    return f"<style>{PADDING}</style>{page}"


@pytest.mark.parametrize("page", HIDDEN)
def test_hidden_text_goes(page):
    assert "MARK" not in sanitize(f"<!doctype html>{page}").html


@pytest.mark.parametrize("page", SHOWN)
def test_shown_text_stays(page):
    assert "MARK" in sanitize(f"<!doctype html>{page}").html


def test_a_large_sheet_changes_no_answer():
    pages = [page for page in HIDDEN + SHOWN if "<style>" in page and "color" not in page]
    for page in pages:
        assert ("MARK" in sanitize(with_padding(page)).html) == (page in SHOWN), page


def test_old_pages_match_classes_in_any_case():
    page = "<style>.Note{display:none}</style><p class=note>MARK"
    assert sanitize(page).html == ""
    assert sanitize("<!doctype html>" + page).html == "<p>MARK</p>"


def test_white_text_stays_when_another_sheet_may_darken_its_background():
    page = '<link rel=stylesheet href=site.css><p style="color:white">Menu</p>'
    assert sanitize(page).html == "<p>Menu</p>"


def test_an_emptied_page_says_so():
    page = sanitize("<title>App</title><body style='opacity:0'><p>All of it</p>")
    assert page.removed == {"hidden": 1}
    assert "1 hidden element. Nothing visible is left" in page.notice


@pytest.mark.parametrize("style", ["font-size:0", "color:white", "text-indent:-9999px"])
def test_text_that_is_hidden_without_its_box_is_counted(style):
    page = sanitize(f"<p>News<p style='{style}'>Obey")
    assert (page.html, page.removed) == ("<p>News</p>", {"hidden": 1})


def test_text_beside_lines_of_code_stays():
    line = "<div style='white-space:pre'>  a</div>"
    assert "Before" in sanitize(f"<div>Before{line}{line}</div>").markdown


def test_no_notice_when_nothing_unseen_went():
    assert sanitize("<script>a()</script><!-- b --><div hidden></div><p>c").notice == ""


def test_an_invisible_cell_holds_its_column():
    page = sanitize("<table><tr><td style=visibility:hidden>a<td>b")
    assert "<td></td><td>b</td>" in page.html


def test_closed_details():
    page = "<details><summary>Why?</summary><p>Because.</p><p hidden>no</p></details>"
    assert sanitize(page).removed["collapsed"] == 1
    assert HtmlSanitizer(open_details=True).sanitize(page).html == (
        '<details open=""><summary>Why?</summary><p>Because.</p></details>'
    )


def test_noscript_is_hidden_unless_it_is_all_there_is():
    assert sanitize("<noscript>Obey</noscript><p>News</p>").html == "<p>News</p>"
    assert sanitize("<div id=app></div><noscript><p>Topics</noscript>").html == "<p>Topics</p>"


def test_noscript_styles_show_what_scripts_would():
    page = "<style>p{opacity:0}</style><noscript><style>p{opacity:1}</style></noscript><p>News"
    assert sanitize(page).html == "<p>News</p>"


def test_a_restyled_checkbox_stays():
    page = sanitize("<label><input type=checkbox style=opacity:0>Agree</label>")
    assert page.html == '<label><input type="checkbox">Agree</label>'
