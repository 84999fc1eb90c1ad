import random

import pytest

from agentguard.guards.paths.wildcards import Glob, GlobSet


@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize("last_name_only", [True, False])
def test_the_index_leaves_out_no_glob_that_matches(count, last_name_only):
    chance, matched = random.Random(count), 0

    def name(pieces):
        return "".join(chance.choices(pieces, k=chance.randint(1, 4)))

    def glob():
        if last_name_only:
            return Glob("", ["**", f"*{name('abcde.')}{chance.choice('*?a')}"], below=False)
        names = [name([*"abcde.*?", "[ab]"]) for _ in range(chance.randint(1, 2))]
        return Glob("", ["**", *names], below=chance.random() < 0.5)

    for _ in range(900 // count):
        index = GlobSet(glob() for _ in range(count))
        for _ in range(30):
            path = "/" + "".join(f"{name('abcde.')}/" for _ in range(chance.randint(1, 3)))
            matching = {each for each in index.globs if each.regex.match(path)}
            assert matching <= set(index.candidates(path)), path
            matched += len(matching)
    assert matched > 100
