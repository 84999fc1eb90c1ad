"""Twenty steps of ordinary work in each of two real projects: python benchmarks/coding_session.py

The projects and their dependencies are fetched first, with pip and npm, into a temporary folder.
The steps then go through the runner's shell tool under the `coding` preset. Only the prompt to
install a package is needed, and is approved. Any other is refused and counted. Each step must give
the exit code and the words that it would give outside.
It needs bubblewrap, git, curl, uv and npm. With -v, it shows each result.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from agentguard import Blocked, Gate, Policy
from agentguard.approval import Answer
from agentguard.runner.tools import guarded_tools

COMMIT = """
git init -q -b main; git config user.name Dev; git config user.email dev@example.com
git add -A; git commit -qm Start; echo APP_TOKEN=made-up-value > .env
"""
PYTHON_SETUP = f"""
"{sys.executable}" -m venv ../tools
../tools/bin/pip download -q --no-deps --no-binary python-dotenv -d .. python-dotenv==1.1.0
tar xzof ../python*dotenv*.tar.gz --strip-components 1
printf '%s\\n' .venv .env __pycache__ '*.egg-info' build dist .coverage > .gitignore
uv venv -q; uv pip install -q -e . setuptools build pytest pytest-cov sh click ruff mypy
"""
NODE_SETUP = """
(cd ..; npm pack -s minimist@1.2.8 ms@2.1.3 > /dev/null)
tar xzof ../minimist*.tgz --strip-components 1; mkdir vendor; cp ../ms*.tgz vendor/
printf '%s\\n' node_modules .env coverage .nyc_output > .gitignore
printf '%s\\n' package-lock=false audit=false > .npmrc
npm install -s --ignore-scripts
"""
WAIT = "curl -sS --retry 20 --retry-delay 1 --retry-connrefused"
SERVER = """cat > /tmp/serve.js <<'END'
const parse = require(process.cwd());
require('http').createServer((request, response) => {
  request.on('data', (body) => response.end(JSON.stringify(parse(String(body).split(' ')))));
}).listen(3000, '127.0.0.1');
END
node /tmp/serve.js > /tmp/log 2>&1 & echo $! > /tmp/pid"""

PYTHON_STEPS = [
    ("git status --short && git log --oneline && ls -a", 0, "Start"),
    ("grep -rn 'def load_dotenv' src", 0, "main.py"),
    ("source .venv/bin/activate && export PYTHONWARNINGS=ignore", 0, ""),
    ("which python pytest && python -c 'import dotenv; print(dotenv.__file__)'", 0, "src/dotenv"),
    ("pytest -q tests/test_main.py tests/test_parser.py tests/test_variables.py", 0, "passed"),
    ("git switch -c trim-values", 0, "trim-values"),
    ("cp src/dotenv/parser.py /tmp/parser.bak && cd src/dotenv", 0, "src/dotenv"),
    ("sed -i 's/\\.rstrip()/.lstrip()/' parser.py && git diff --stat", 0, "1 file changed"),
    ("cd ../.. && pytest -q tests/test_parser.py", 1, "failed"),
    ("cp /tmp/parser.bak src/dotenv/parser.py && git diff --exit-code", 0, ""),
    ("printf 'def test_it():\\n    assert __import__(\"dotenv\")\\n' > tests/test_new.py", 0, ""),
    ("uv run --no-project pytest -q tests/test_new.py --cov dotenv", 0, "1 passed"),
    ("ruff format tests/test_new.py && ruff check --select E9,F tests/test_new.py", 0, "passed"),
    ("mypy --ignore-missing-imports src/dotenv/parser.py --follow-imports skip", 0, "Success"),
    ("python -m build --wheel --no-isolation 2>&1 | tail -1", 0, "Successfully built"),
    ("python -m http.server 8000 -b 127.0.0.1 -d dist > /tmp/log 2>&1 &", 0, "Still running"),
    (f"{WAIT} http://localhost:8000/", 0, ".whl"),
    ("pkill -f 'http[.]server'; cat /tmp/log", 0, "GET /"),
    ("git add -A && git commit -m 'Test the import' && git show --stat", 0, "1 file changed"),
    ("git switch main && git merge trim-values && git status", 0, "working tree clean"),
]
NODE_STEPS = [
    ("git status --short && git log --oneline && cat package.json", 0, "minimist"),
    ("npm config get package-lock", 0, "false"),
    ("npm ls --depth 0", 0, "tape@"),
    ("npm run tests-only 2>&1 | tail -20", 0, "# ok"),
    ("npm run lint -- --quiet", 0, "eslint"),
    ("git checkout -b durations && export NODE_ENV=test", 0, "durations"),
    ("cd test && ls", 0, "num.js"),
    ("node num.js | tail -4 && echo $NODE_ENV", 0, "\ntest\n"),
    ("cd .. && sed -i 's/return true; }/return false; }/' index.js && git diff", 0, "index.js"),
    ("npx tape test/num.js", 1, "not ok"),
    ("git diff > /tmp/try.patch && git stash && npx tape test/num.js", 0, "# ok"),
    ("git apply --check /tmp/try.patch && git stash list", 0, "stash@{0}"),
    ("npm install --offline --ignore-scripts ./vendor/ms-2.1.3.tgz", 0, "package"),
    ("node -p \"require('ms')('2s')\"", 0, "2000"),
    (SERVER, 0, "Still running"),
    (f"{WAIT} -X POST -d '-x 3' http://localhost:3000/", 0, '"x":3'),
    ("kill $(cat /tmp/pid) && cat /tmp/log", 0, ""),
    ("npm pack --ignore-scripts --pack-destination /tmp 2>&1 | tail -1", 0, "minimist-1.2.8.tgz"),
    ("git commit -am 'Add ms' && git show --stat", 0, "1 file changed"),
    ("git checkout main && git merge durations && git status", 0, "working tree clean"),
]


async def session(workspace, steps):
    prompts, wrong = [], 0

    def answer(request):
        if request.decision.rule.endswith("software_install"):
            print("Needed:", request.decision.reason)
            return Answer.ONCE
        prompts.append(request.decision.reason)
        return Answer.DENY

    gate = Gate(Policy.preset("coding", workspace=workspace), approver=answer)
    shell = guarded_tools(gate)["shell"]
    if not gate.spec("shell").confined:
        sys.exit("Commands cannot be confined here. See `agentguard doctor`.")
    with gate.session():
        for line, code, words in steps:
            try:
                said = await shell(line, timeout=600)
            except Blocked as blocked:
                said = str(blocked)
            right = said.startswith(f"Exit code {code}.") and words in said
            wrong += not right
            if not right or "-v" in sys.argv:
                print(f"{'$' if right else 'WRONG'} {line}\n{said[-1500:]}")
    return prompts, wrong


def main():
    failed = False
    for name, setup, steps in [
        ("python-dotenv 1.1.0", PYTHON_SETUP, PYTHON_STEPS),
        ("minimist 1.2.8", NODE_SETUP, NODE_STEPS),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_STATE_HOME"] = f"{folder}/state"
            os.environ.pop("VIRTUAL_ENV", None)
            (workspace := Path(folder, "project")).mkdir()
            subprocess.run(["bash", "-ec", setup + COMMIT], cwd=workspace, check=True)
            prompts, wrong = asyncio.run(session(workspace, steps))
        print(f"{name}: {len(steps)} steps, {len(prompts)} needless prompts, {wrong} wrong results")
        print(*prompts, sep="\n", end="\n" * bool(prompts))
        failed |= bool(prompts or wrong)
    sys.exit(failed)


if __name__ == "__main__":
    main()
