"""Pages for the sanitizer's benchmarks: those in a folder, or generated news pages."""

import json
import random
from pathlib import Path

WORDS = [
    "the",
    "of",
    "and",
    "to",
    "in",
    "is",
    "that",
    "for",
    "it",
    "as",
    "with",
    "was",
    "on",
    "be",
    "by",
    "at",
    "this",
    "have",
    "from",
    "or",
    "council",
    "river",
    "market",
    "report",
    "season",
    "museum",
    "budget",
    "harbour",
    "school",
    "railway",
    "garden",
    "election",
    "festival",
    "library",
    "weather",
    "café",
    "naïve",
    "announced",
    "residents",
    "according",
    "tomorrow",
    "investment",
    "community",
    "development",
]
STYLES = [
    "margin:0 auto;padding:8px 16px",
    "color:#333;font-size:14px;line-height:1.4",
    "display:flex;align-items:center",
    "background:#f5f5f5;border:1px solid #ddd;border-radius:4px",
    "position:relative;width:100%",
    "font-weight:700;text-transform:uppercase",
    "display:block;max-width:640px",
    "display:none",
]


def load(folder: Path | None) -> dict[str, str]:
    if folder is None:
        return {f"generated-{seed}": generate(random.Random(seed)) for seed in range(24)}
    pages = {
        path.name: path.read_bytes().decode(errors="replace")
        for path in sorted(folder.glob("*.htm*"))
    }
    if not pages:
        raise SystemExit(f"There are no .html files in {folder}.")
    return pages


def generate(rng: random.Random) -> str:
    """Mostly scripts, wrappers and attributes, as real pages are. One in six has a large sheet."""

    def words(count: int) -> str:
        return " ".join(rng.choices(WORDS, k=count))

    def name() -> str:
        return f"{rng.choice(WORDS[20:34])}__{rng.choice(WORDS[20:34])}-{rng.randrange(6)}"

    def box(content: str, tag: str = "div") -> str:
        return f'\n    <{tag} class="{name()} {name()}" data-id="{rng.random()}">{content}</{tag}>'

    def link() -> str:
        query = "?utm_source=home&amp;page=2" * (rng.random() < 0.12)
        path = words(4).replace(" ", "-")
        return f'<a class="{name()}" href="https://news.example/{path}{query}">{words(3)}</a>'

    def script() -> str:
        data = {name(): {"title": words(8), "id": rng.random()} for _ in range(rng.randint(2, 50))}
        return f"<script>window.data = {json.dumps(data)};</script><!-- {words(4)} -->"

    def card() -> str:
        image = f'<img src="/images/{rng.randrange(10**9)}.jpg" alt="{words(5)}" width="300">'
        icon = f'<svg viewBox="0 0 9 9"><path d="{"M1.5 2.25L3 4.75z" * 20}"/></svg>'
        share = f'<button aria-label="Share">{icon}</button>' * (rng.random() < 0.3)
        return box(box(box(image) + box(box(link(), "h3") + box(words(4), "span"))) + share)

    def repeat(make, least: int, most: int) -> str:
        return "".join(make() for _ in range(rng.randint(least, most)))

    count = rng.choice([5, 10, 20, 40, 80, 900])
    css = repeat(lambda: f".{name()} .{name()}-item{{{rng.choice(STYLES)}}}", count, count)
    css += ".flyout{display:none}@media (max-width:600px){nav{display:none}}"
    menus = repeat(lambda: box(repeat(lambda: box(link(), "li"), 5, 20), "ul"), 3, 9)
    story = repeat(lambda: f"\n<p>{words(30)} {link()} <em>{words(2)}</em>.</p>", 8, 40)
    rows = repeat(lambda: f"<tr><td>{words(2)}<td><td>{rng.randrange(999)}", 1, 12)
    return f"""<!doctype html><title>{words(6)}</title><link rel="stylesheet" href="/site.css">
<style>{css}</style>{repeat(script, 5, 20)}<body>{box(menus, "nav")}
<div class="flyout">{repeat(card, 1, 5)}</div><p style="position:absolute;left:-9999px">Skip</p>
<form action="/s"><input type="hidden" name="csrf" value="{rng.random()}"><input name="q"></form>
<main><h1>{words(7)}</h1>{box(box(story))}<table>{rows}</table></main>
{box(repeat(card, 10, 50), "aside")}{repeat(script, 5, 20)}"""
