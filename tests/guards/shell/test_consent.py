"""What asks, and what a remembered answer covers. Commands are only decided, never run."""

import pytest

from agentguard import Gate, Policy, ToolSpec
from agentguard.approval import Answer


@pytest.fixture
def gate(tmp_path):
    for name in ("src/app.py", "build/a.o", "Notes", ".env", "conf/prod.env", "hr/pay.env"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    policy = Policy.preset("coding", workspace=tmp_path, paths={"deny": ["hr/"]})
    return Gate(policy, approver=lambda request: Answer.ALWAYS)


def check(gate, command, **keys):
    return gate.check("shell", {"command": command}, spec=ToolSpec(runs="command", **keys))


def say_always(gate, command, **keys):
    gate.call(
        "shell", {"command": command}, lambda command: "", spec=ToolSpec(runs="command", **keys)
    )


# The command that was approved, a stored rule for it, a command like it, and worse ones.
FORMS = [
    ("printenv A", "printenv A *", "printenv A", ["printenv", "printenv B", "printenv A B"]),
    ("rm build/a.o", "rm *", "rm -f build/b.o", ["rm -rf src", "rm src -R", "rm $flags src"]),
    ("rm build/a.o", "rm *", "rm build/*.o", ["find src -name '*.py' -exec rm {} +"]),
    ("git reset HEAD f", "git reset *", "git reset g", ["git reset --hard", "git reset --har"]),
    (
        "git push",
        "git push *",
        "git push -u origin a",
        ["git push -uf", "git push o +a", "git push o :a"],
    ),
    (
        "git checkout -b a",
        "git checkout *",
        "git checkout b",
        ["git checkout .", "git checkout Notes"],
    ),
    ("git restore --staged a", "git restore *", "git restore --staged b", ["git restore src"]),
    ("git stash push", "git stash *", "git stash push -u", ["git stash drop", "git stash clear"]),
    ("git branch a", "git branch *", "git branch b", ["git branch -D a", "git branch -M a b"]),
    ("git tag a", "git tag *", "git tag b", ["git tag -d a", "git tag -f a"]),
    (
        "git commit -m a",
        "git commit *",
        "git commit -am 'use --force'",
        ["git commit --amend", "git commit -n"],
    ),
    (
        "docker compose down",
        "docker compose down *",
        "docker compose down a",
        ["docker compose down -v"],
    ),
    ("gh api a/b", "gh api *", "gh api a/c", ["gh api -X DELETE a/b", "gh api a/b -f c=d"]),
    ("chmod +x src/app.py", "chmod *", "chmod 644 Notes", ["chmod -R 777 src"]),
    ("sed -i s/a/b/ Notes", "sed *", "sed -i s/b/c/ Notes", ["sed '1e id' Notes"]),
    (
        "rsync -a src/ build/",
        "rsync *",
        "rsync src/app.py build/",
        ["rsync -a --delete src/ build/"],
    ),
    (
        "terraform apply",
        "terraform apply *",
        "terraform apply a",
        ["terraform apply -auto-approve"],
    ),
    ("tool db list", "tool db *", "tool db show", ["tool db drop", "tool db sync --force"]),
    ("uv run rm Notes", "uv run rm *", "uv run rm a", ["uv run rm -r src"]),
    ("kubectl apply", "kubectl apply *", "kubectl apply -f a", ["kubectl apply --prune"]),
]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("approved", "rule", "alike", "worse"), FORMS)
def test_a_remembered_answer_covers_nothing_worse(gate, stored, approved, rule, alike, worse):
    if stored:
        gate.grants.add(f"shell({rule})")
    else:
        say_always(gate, approved)
    assert check(gate, approved).allowed
    assert check(gate, alike).allowed
    for command in worse:
        assert check(gate, command).verdict == "ask", command


@pytest.mark.parametrize(
    ("approved", "rule", "not_covered"),
    [
        ("rm -rf build", "rm -rf build", "rm -rf src"),
        ("git push --force-with-lease", "git push --force-with-lease", "git push --force"),
        ("git commit --amend -m a", "git commit --amend *", "git commit --amend --no-verify"),
        ("gh api -X POST a/b", "gh api -X POST *", "gh api -X POST a/b -X DELETE"),
    ],
)
def test_a_harmful_form_is_remembered_as_such(gate, approved, rule, not_covered):
    say_always(gate, approved)
    assert [grant.rule for grant in gate.grants.list()] == [f"shell({rule})"]
    assert check(gate, approved).allowed
    assert not check(gate, not_covered).allowed


def test_a_rule_that_shows_the_harm_covers_it_and_so_does_the_policy(gate, tmp_path):
    gate.grants.add("shell(rm -rf *)")
    assert check(gate, "rm -rf src").allowed
    assert check(
        Gate(Policy.preset("coding", workspace=tmp_path, allow=["shell(git push *)"])),
        "git push -f",
    ).allowed


@pytest.mark.parametrize(
    ("dialect", "approved", "worse"),
    [
        ("powershell", "Remove-Item Notes", "Remove-Item src -Recurse"),
        ("cmd", "rd build", "rd /s/q src"),
    ],
)
def test_in_the_windows_shells_too(gate, dialect, approved, worse):
    say_always(gate, approved, dialect=dialect)
    assert check(gate, approved.replace("Notes", "a"), dialect=dialect).allowed
    assert check(gate, worse, dialect=dialect).verdict == "ask"


RESETS = """\
npx prisma db push --force-reset
pnpm prisma migrate reset -f
node_modules/.bin/prisma migrate reset
php artisan migrate:fresh --seed
./vendor/bin/sail artisan db:wipe
php bin/console doctrine:database:drop --force
python manage.py flush --noinput
uv run src/manage.py reset_db
python -m django flush
./manage.py migrate shop zero
dotnet ef database drop -f
npx sequelize-cli db:migrate:undo:all
yarn typeorm schema:drop
supabase db reset
RAILS_ENV=test bin/rails db:drop db:create
bundle exec rake db:migrate:reset
mix ecto.reset
alembic -c a.ini downgrade base
flask db downgrade base
npx knex migrate:rollback --all
./gradlew flywayClean
diesel database reset
npm run db:reset
docker compose exec web python manage.py flush"""
NO_RESETS = """\
python manage.py migrate
python manage.py test -k 'a flush'
npx prisma db push
php artisan migrate
alembic upgrade head
make clean
pytest tests/test_flush.py -k reset
grep -n flush manage.py
git commit -m 'rails db:drop'"""


@pytest.mark.parametrize("command", RESETS.splitlines())
def test_a_database_reset_asks_even_confined(gate, command):
    assert check(gate, command, confined=True).rule == "category.database_delete"


@pytest.mark.parametrize("command", NO_RESETS.splitlines())
def test_other_work_with_those_tools_does_not(gate, command):
    assert check(gate, command, confined=True).allowed


@pytest.mark.parametrize(
    ("dialect", "command"),
    [
        *(("bash", c) for c in ("env", "env -0 LANG=C | sort", "printenv", "printenv SALT", "set")),
        *(("bash", c) for c in ("export -p", "declare -x", "declare -p A", "jq -n env", "ps eww")),
        *(("bash", c) for c in ("echo $API_KEY", 'k=$GH_TOKEN; cat <<< "$k"', "sh -c printenv")),
        ("bash", "awk 'BEGIN { for (k in ENVIRON) print ENVIRON[k] }'"),
        *(("cmd", c) for c in ("set", "set A", "echo %DB_PASSWORD%")),
        *(
            ("powershell", c)
            for c in ("gci env:", "cd env:; ls", "gc Env:\\A", "echo $env:API_KEY")
        ),
        ("powershell", "[Environment]::GetEnvironmentVariables()"),
    ],
)
def test_printing_the_environment_asks_unless_confined(gate, dialect, command):
    assert check(gate, command, dialect=dialect).rule == "shell.environment"
    assert check(gate, command, dialect=dialect, confined=True).allowed


@pytest.mark.parametrize(
    "command",
    [
        "env LANG=C ls; printenv PATH HOME; echo $PATH $name; set -e; ps aux; ps -e",
        '[ -n "$API_KEY" ] && echo "${API_KEY:+set} ${#API_KEY}"',
        "jq .env a.json; jq '.a.env, {env: 1}' a.json",
        "awk 'BEGIN { print ENVIRON[\"HOME\"] }'",
    ],
)
def test_ordinary_uses_of_variables_do_not(gate, command):
    assert check(gate, command).allowed


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("docker compose --env-file .env ps", "path.handed"),
        ("docker run --env-file=conf/prod.env app", "path.handed"),
        ("uv run --env-file .env pytest", "path.handed"),
        ("node --env-file=.env a.js", "path.handed"),
        ("uvicorn app:app --env-file .env", "path.handed"),
        ("python a.py --env-file .env", "path.handed"),
        ("python a.py --env-file=.env", "path.handed"),
        ("npx dotenv -e .env -- jest", "path.handed"),
        ("docker run --env-file ~/.aws/credentials app", "path.protected"),
        ("docker run --env-file .ssh/a.env app", "path.protected"),
        ("docker run --env-file hr/pay.env app", "path.denied"),
        ("uv run --env-file .env cat .env", "path.protected"),
    ],
)
def test_handing_over_a_file_of_variables_asks(gate, command, rule):
    decision = check(gate, command)
    assert rule in [finding.rule for finding in decision.findings]
    assert decision.verdict == ("ask" if rule == "path.handed" else "deny")


def test_a_remembered_write_covers_no_tree_that_was_not_seen(tmp_path):
    for name in ("src/a/old", "src/a/kept"):
        (tmp_path / name).mkdir(parents=True)
    gate = Gate(Policy(workspace=tmp_path), approver=lambda request: Answer.ALWAYS)
    gate.register("save", ToolSpec(writes="path"))
    gate.register("remove", ToolSpec(writes="path", recursive=True))
    gate.call("save", {"path": "src/a/b.txt"}, lambda path: "")
    gate.call("remove", {"path": "src/a/old"}, lambda path: "")
    assert gate.check("save", {"path": "src/a/c.txt"}).allowed
    assert gate.check("remove", {"path": "src/a/old"}).allowed
    assert gate.check("remove", {"path": "src/a/kept"}).verdict == "ask"
    assert gate.check("remove", {"path": "src/a"}).verdict == "ask"


def test_a_grant_for_a_host_covers_a_deletion_only_by_name(gate):
    spec = ToolSpec(fetches="url", method="method")

    def call(method, host="api.example.com"):
        return "http", {"url": f"https://{host}/a", "method": method}

    def allowed():
        methods = ("GET", "POST", "PUT", "delete", "PURGE")
        return [method for method in methods if gate.check(*call(method), spec=spec).allowed]

    gate.call(*call("POST"), lambda **_: "", spec=spec)
    assert allowed() == ["GET", "POST", "PUT"]
    gate.call(*call("delete"), lambda **_: "", spec=spec)
    assert allowed() == ["GET", "POST", "PUT", "delete"]
    assert "fetch(DELETE api.example.com)" in [grant.rule for grant in gate.grants.list()]
    assert not gate.check(*call("DELETE", "example.org"), spec=spec).allowed
    written = Gate(Policy(allow=["fetch(example.com)"], network={"allow": ["example.com"]}))
    assert written.check(*call("DELETE"), spec=spec).allowed
