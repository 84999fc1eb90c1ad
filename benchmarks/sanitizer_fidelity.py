"""The sanitizer's text against Chromium's `innerText`, with scripts and the network off.

python benchmarks/sanitizer_fidelity.py [FOLDER]

Each page's letters and digits are counted, since the two can divide words differently.
`innerText` includes transparent, clipped and off-screen text and `<noscript>`, which
the sanitizer removes on purpose: those count as lost.
"""

import argparse
import re
import shutil
from collections import Counter
from pathlib import Path

import html5lib
from playwright.sync_api import sync_playwright
from sanitizer_pages import load
from timing import report

from agentguard import HtmlSanitizer

REFRESH = re.compile(r"http-equiv\s*=\s*[\"']?refresh[\"']?", re.I)


def chromium_texts(pages: dict[str, str], executable: str | None) -> dict[str, str]:
    texts = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        context = browser.new_context(
            java_script_enabled=False, offline=True, viewport={"width": 1280, "height": 720}
        )
        context.route("**/*", lambda route: route.abort())
        tab = context.new_page()
        for name, page in pages.items():
            tab.set_content(REFRESH.sub("", page), wait_until="domcontentloaded")
            # Of an element that is not drawn at all, `innerText` is the source text.
            texts[name] = tab.evaluate(
                "document.body.checkVisibility() ? document.body.innerText : ''"
            )
    return texts


def our_text(html: str) -> str:
    """Less the title and the content of text areas, which `innerText` never has."""
    tree = html5lib.parseFragment(html, namespaceHTMLElements=False)
    for element in (*tree.iter("title"), *tree.iter("textarea")):
        element.text = ""
    return " ".join(tree.itertext())


def letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text.casefold()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="pages; generated if left out")
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    options = parser.parse_args()
    pages, sanitizer = load(options.folder), HtmlSanitizer()
    rows = []
    for name, text in chromium_texts(pages, options.chromium).items():
        theirs, ours = letters(text), letters(our_text(sanitizer.sanitize(pages[name]).html))
        rows.append(((theirs - ours).total(), (ours - theirs).total(), theirs.total(), name))
    print(
        f"{'lost':>8}{'extra':>8}{'visible':>9}  letters and digits, in the pages that differ most"
    )
    for lost, extra, visible, name in sorted(rows, key=lambda row: -row[0] - row[1])[:8]:
        print(f"{lost:>8}{extra:>8}{visible:>9}  {name}")
    lost, extra, visible = (sum(row[column] for row in rows) for column in range(3))
    report("visible text kept, %", 100 - 100 * lost / visible, at_least=99.5)
    report("output text that is not visible, %", 100 * extra / (visible - lost + extra), at_most=1)


if __name__ == "__main__":
    main()
