"""What an ignore file lists is hidden from confined commands."""


def test_matches_are_hidden_and_all_else_works(mounts):
    lines = "data/*\n!data/README.md\nprivate/\n*.csv\n*~\n"
    hidden = dict.fromkeys(["data/a", "private/b", "src/c.csv", "src/d~"], "hidden")
    mounts.write({".agentignore": lines, "data/README.md": "open", **hidden})
    policy = mounts.policy(paths={"ignore_files": [".agentignore"]})
    shown = mounts.run(f"cat data/README.md {' '.join(hidden)}", policy=policy).stdout
    assert shown == "open"
    mounts.ok("echo made > src/new", policy=policy)
    assert (mounts.workspace / "src/new").read_text() == "made\n"
    mounts.run("echo > .agentignore; rm .agentignore; echo x > src/c.csv", policy=policy)
    assert (mounts.workspace / ".agentignore").read_text() == lines
    assert (mounts.workspace / "src/c.csv").read_text() == "hidden"
