import json

import pytest
from click.testing import CliRunner

from agentguard.cli import main

PAGE = '<h1>Café</h1><p hidden>no</p><a href="/next">Next</a>'


def run(*arguments, input=PAGE):
    return CliRunner().invoke(main, ["sanitize", *arguments], input=input)


def test_prints_html_and_tells_of_hidden_text():
    result = run("-")
    assert result.stdout == '<h1>Café</h1><a href="/next">Next</a>\n'
    assert "1 hidden element" in result.stderr


def test_markdown_with_absolute_links():
    result = run("-", "--markdown", "--url", "https://example.com/a/")
    assert result.stdout == "# Café\n\n[Next](https://example.com/next)\n"


def test_json():
    found = json.loads(run("-", "--json").stdout)
    assert found["removed"] == {"hidden": 1}
    assert found["markdown"].startswith("# Café")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "page.html"
    path.write_bytes("<p>Café\r\ncrème</p>\r\n".encode(encoding))
    assert run(str(path)).stdout == "<p>Café crème</p>\n"


def test_parts():
    page = "".join(f"<p>Paragraph {n}</p>" for n in range(30))
    result = run("-", "--page", "2", "--page-size", "200", input=page)
    assert result.stdout.startswith("<p>Paragraph 11</p>")
    assert result.stderr == "Part 2 of 3.\n"


def test_terminal_escapes_do_not_pass():
    assert "\x1b" not in run("-", input="<pre>\x1b]0;x\x07</pre>&#27;[2J").stdout


@pytest.mark.parametrize(
    ("arguments", "page", "message"),
    [
        (["missing.html"], "", "No such file"),
        (["-"], "<div>" * 300, "256 levels"),
        (["-", "--url", "example.com"], PAGE, "must be absolute"),
        (["-", "--page", "2"], PAGE, "no part 2"),
        (["-", "--json", "--markdown"], PAGE, "--json"),
    ],
)
def test_misuse_is_explained(arguments, page, message):
    result = run(*arguments, input=page)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_says_how_to_keep_collapsed_sections():
    assert "--open-details" in run("-", input="<details><summary>Q</summary>A</details>").stderr
