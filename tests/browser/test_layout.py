"""Content that only the page's real layout explains."""

import re

SMALL = "font-size:.6em"
LINE = "content:'';position:absolute;left:0;right:0;top:50%;border-top:1px solid"
# Markup, and how it must read as HTML.
TEXTS = [
    (f"$19<span style='vertical-align:super;{SMALL}'>99</span>", "$19<sup>99</sup>"),
    (f"$19<span style='position:relative;top:-.6em;{SMALL}'>99</span>", "$19<sup>99</sup>"),
    (f"$19<span style='vertical-align:top;{SMALL}'>9<span>5</span></span>", "$19<sup>95</sup>"),
    (
        f"<span style='display:inline-flex'><span>$19</span><span style='{SMALL}'>99</span></span>",
        "$19<sup>99</sup>",
    ),
    (f"$19<span style='{SMALL}'>99</span>", "$19 99"),
    (f"H<span style='vertical-align:sub;{SMALL}'>2</span>O", "H<sub>2</sub>O"),
    ("10<sup>4</sup>, then", "10<sup>4</sup>, then"),
    ("<span style='padding-right:1em'>12</span><span>34 reviews</span>", "12 34 reviews"),
    ("Issues<span style='margin-left:8px'>7</span>", "Issues 7"),
    ("<b style='display:block'>12</b><i style='display:block'>34</i>", "<b>12</b> <i>34</i>"),
    ("<span style='display:inline-block;width:4em'>12</span>34", "12 34"),
    (
        "<span>1</span><span style='color:red'>2</span><span>34</span> un<span>der</span>",
        "1234 under",
    ),
    (
        "<span style='display:inline-block'>1</span><span style='display:inline-block'>2</span>",
        "12",
    ),
    ("$19<span class=cents>99</span>", "$19.99"),
    ("<span class=loss>5</span>%", "-5%"),
    ("<span class=was>$<span>99</span></span> $49", "<del>$99</del> $49"),
    ("<span class=crossed>$99</span> $49", "<del>$99</del> $49"),
    ("<span class=underlined>$99</span>", "$99"),
    (
        "<span class=was>$99 <span style='display:inline-block'>$49</span></span>",
        "<del>$99</del> $49",
    ),
]
STYLE = f"""<style>.was {{text-decoration: line-through}} .cents::before {{content: '.'}}
.loss::before {{content: '-'}} .crossed, .underlined {{position: relative}}
.crossed::after {{{LINE}}} .underlined::after {{{LINE}; top: 100%}}</style>"""


def test_numbers_read_as_they_are_drawn(agent, web, subtests):
    rows = "".join(f"<p>[ {markup} ]</p>" for markup, _ in TEXTS)
    agent.navigate(url=web.home.page(STYLE + rows))
    html = agent.read(format="html").replace("<i> ", " <i>").replace(" </del>", "</del> ")
    for read, (markup, expected) in zip(re.findall(r"\[ ?(.*?) ?\]", html), TEXTS, strict=True):
        with subtests.test(markup):
            assert read == expected
    markdown = agent.read()
    assert "1999" not in markdown and "~~$99~~ $49" in markdown


CODE = "```\nif a:\n    b = 1\n```"
GUTTER = "<span style='user-select:none;display:inline-block;width:3em'>"
BLOCKS = [
    ("<table><tr><td rowspan=2>Kettle<td>20<tr><td>30</table>", "| Kettle | 20 |"),
    ("<table><tr><td>Blue<br>kettle<td valign=top><small>20</small></table>", "kettle | 20 |"),
    ("<div style='display:flex'><div>Blue<br>kettle</div><div>20</div></div>", "kettle  \n20"),
    ("<pre><span class=linenos>1</span>if a:\n<span class=linenos>2</span>    b = 1</pre>", CODE),
    (f"<pre><code>{GUTTER}1</span>if a:\n{GUTTER}2</span>    b = 1</code></pre>", CODE),
    ("<table><tr><td class=linenos><pre>1\n2</pre><td><pre>if a:\n    b = 1</pre></table>", CODE),
    ("<pre><span class=mi style='margin-right:1em'>1</span>2 apples</pre>", "1 2 apples"),
]


def test_cells_and_lines_of_code_read_as_they_are_drawn(agent, web, subtests):
    for markup, expected in BLOCKS:
        with subtests.test(markup):
            agent.navigate(url=web.home.page(markup))
            assert expected in agent.read()


def test_a_transparent_control_over_its_drawing_has_a_reference(agent, web):
    over = "position:absolute;inset:0;width:100%;height:100%;margin:0;opacity:0"
    agent.navigate(
        url=web.home.page(
            f"""<div style="position:relative;width:20px;height:20px">
            <input type=checkbox name=gift style="{over}">
            <div style="height:18px;border:1px solid"></div></div>
            <p><span style="position:relative">Size: S
            <select name=size style="{over}"><option>S<option>M</select></span>
            <p><input type=checkbox name=trap style="opacity:0">
            <div style="opacity:0"><select name=trap><option>unseen</select></div>"""
        )
    )
    agent.click(target=agent.ref("gift"))
    agent.select(target=agent.ref("size"), values="M")
    html = agent.read(format="html")
    assert "checked" in html and re.search(r"<option[^>]*selected[^>]*>M", html)
    assert "trap" not in html and "unseen" not in html


SECTIONS = """<style>section {margin-top: 1500px; min-height: 120px}
.fade {opacity: 0; transition: opacity 2s} .wow {visibility: hidden}
.in {opacity: 1; visibility: visible} @keyframes show {from {opacity: 0}}</style><h1>Top</h1>
<section class=fade>Faded <a href=/in>in</a><p style="opacity: 0">unseen</section>
<section class=wow><p>Made visible</section>
<section style="animation: show both; animation-timeline: view(); animation-range: entry">
Driven by scrolling</section>
<section id=lazy></section><section style="opacity: 0 !important">unseen</section>
<script>const observer = new IntersectionObserver(entries => entries.forEach(entry => {
  entry.target.classList.toggle("in", entry.isIntersecting);
  if (entry.isIntersecting && entry.target === lazy) lazy.textContent = "Filled late";
}));
document.querySelectorAll("section").forEach(each => observer.observe(each));
onscroll = () => document.title = `at ${scrollY}`</script>"""


def test_sections_that_appear_on_scrolling_are_read(agent, web):
    agent.navigate(url=web.home.page(SECTIONS))
    for _ in range(5):  # A busy machine runs out of time, and says so.
        result = agent.get_content()
        if "Filled late" in result["content"] and "on scrolling" not in str(result.get("notes")):
            break
    for text in ("Faded", "Made visible", "Driven by scrolling", "Filled late"):
        assert text in result["content"]
    assert "unseen" not in result["content"]
    assert agent.get_content()["title"] == "at 0"


def test_sections_that_were_not_reached_are_mentioned(agent, web):
    agent.navigate(url=web.home.page("<p style='margin-top:900px;opacity:0'>unseen</p>" * 100))
    assert any("appear only on scrolling" in note for note in agent.get_content()["notes"])


def test_a_secret_is_redacted_before_it_is_escaped_or_cut(agent, web, policy):
    policy(browser={"page_size": 300})
    token = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"
    agent.navigate(url=web.home.page(f"<p>password=hun*ter2xyz<pre>{'x' * 270}={token}</pre>"))
    text = "".join(agent.read(page=n + 1) for n in range(agent.get_content()["pages"]))
    assert "ter2xyz" not in text and token[4:12] not in text and token[-8:] not in text
