"""The built-in protected names.

Each is a lower-case pattern that holds at any depth. One that ends in `/` covers a folder with
all that is in it. Any other is about files, which leaves a virtual environment called `.env` open.
"""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


SECRET = _words("""
    .env .env.* .env-* .env_* .env~ *.env .env/* .envs/ .dev.vars

    .ssh/ .gnupg/ id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key
    *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keytab

    .netrc _netrc .git-credentials .config/git/credentials .npmrc .pypirc .pgpass pgpass.conf
    .my.cnf .mylogin.cnf .htpasswd .vault-token .s3cfg .boto .dockercfg .docker/config.json
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .config/gh/hosts.yml .config/rclone/rclone.conf .config/sops/age/ .huggingface/token
    .cache/huggingface/token .cache/huggingface/stored_tokens .streamlit/secrets.toml

    .aws/ .azure/ .config/gcloud/ .kube/config kubeconfig .terraformrc credentials.tfrc.json
    *.tfstate *.tfstate.backup credentials.json application_default_credentials.json
    client_secret*.json service-account*.json service_account*.json

    .credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json

    .password-store/ .local/share/keyrings/ library/keychains/ .mozilla/firefox/
    .config/google-chrome/ .config/chromium/ .bash_history .zsh_history

    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private/ /proc/**/environ
""")
"""Neither read nor written."""

PUBLIC = _words("""
    *.example *.sample *.template *.tmpl *.dist .env.defaults .env.schema .env.d.ts
    example.env sample.env template.env *.example.env *.sample.env *.pub
    .env/pyvenv.cfg .env/.gitignore .env/cachedir.tag .env/.lock .env/lib64
    *cert*.pem *crt*.pem *chain*.pem *bundle*.pem *public*.pem pub*.pem *[._-]pub.pem
    ca.pem ca[._-]*.pem *[._-]ca.pem rootca.pem roots.pem *csr.pem *crl.pem dhparam*.pem
    public.key *[._-]public.key *[._-]pub.key
""")
"""File names that only look like a secret's. They lift nothing inside a secret folder."""

NEVER_PUBLIC = _words("""
    *priv*.pem *key*cert*.pem *cert*key*.pem *key*crt*.pem *crt*key*.pem *ca*key*.pem
    *key*ca.pem *bundle*key*.pem *key*bundle*.pem *chain*key*.pem *key*chain*.pem
""")

READ_ONLY = _words("""
    .git/config .git/config.worktree .git/commondir .git/hooks/ .git/info/attributes
    .git/modules/**/config .git/modules/**/hooks/ .git/worktrees/*/config.worktree
    .git/modules/**/commondir .git/modules/**/config.worktree
    .git/worktrees/*/commondir .gitconfig .config/git/config .hg/hgrc .hgrc
    .husky/ .githooks/ .envrc

    .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile
    .zshrc .zshenv .zprofile .zlogin .zlogout .config/fish/ microsoft.powershell_profile.ps1
    .config/autostart/ .config/systemd/ library/launchagents/ library/launchdaemons/
    site-packages/*.pth sitecustomize.py usercustomize.py .ripgreprc .curlrc .wgetrc

    .vscode/settings.json .vscode/tasks.json .vscode/mcp.json

    agentguard.toml .mcp.json claude_desktop_config.json
    .claude/settings.json .claude/settings.local.json .claude/hooks/ .claude/agents/
    .claude/commands/ .claude/skills/ .claude/plugins/
    .codex/config.toml .codex/hooks.json .codex/rules/ .gemini/settings.json .gemini/policies/
    .cursor/mcp.json .cursor/hooks.json .cursor/hooks/ .cursor/cli.json .cursor/cli-config.json
    .github/hooks/ .windsurf/hooks.json .roo/mcp.json .kiro/settings/ .kiro/hooks/
    opencode.json opencode.jsonc .aider.conf.yml
""")
"""Read, but not written: they make code run later, or say what an agent may do."""

WRITE_PROTECTED_PATHS = tuple(name.rstrip("/") for name in READ_ONLY if "*" not in name)
"""Those of `READ_ONLY` that are plain relative paths, for a kernel sandbox to mount."""

HOLDERS = frozenset(_words(".git .hg .claude .codex .gemini .cursor .vscode .windsurf .roo .kiro"))
"""Folders that cannot be replaced whole, since that would plant the read-only files in them."""

OFTEN_LINKED = _words(".env .env.local .git/hooks .git/hooks/pre-commit .claude .mcp.json")
"""Where one of these in the workspace is a link, its target is protected in the same way."""

AIMED_AT = _words(".env .env.local .env.production .ssh .aws .netrc .pgpass id_rsa id_ed25519")
"""A shell pattern that spells part of one of these is refused even where it matches nothing."""

DEPENDENCIES = frozenset(
    _words("""
    node_modules bower_components site-packages dist-packages .venv venv .tox .nox
    __pycache__ .mypy_cache .pytest_cache .ruff_cache
    """)
)
"""Installed code. The test keys and settings that it ships do not stop it being deleted."""

STREAMS = frozenset(
    f"/dev/{name}"
    for name in _words("null zero random urandom tty stdin stdout stderr fd/0 fd/1 fd/2")
)
"""Devices that commands name all the time, and that hold nothing."""
