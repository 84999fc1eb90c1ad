"""The built-in protected names.

Each is a lower-case pattern that holds at any depth. One that ends in `/` covers a folder with
all that is in it. Any other is about files, which leaves a virtual environment called `.env` open.
"""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


SECRET = _words("""
    .env .env.* .env-* .env_* .env~ *.env .env/* .envs/ .dev.vars .dev.vars.*
    cypress.env.json .secrets .secrets.toml .secrets.json .secrets.yaml .secrets.yml
    secret*.tfvars .flaskenv .envrc.local config/secrets.yml local.settings.json
    .secret .token .password .api?key .apikey .mnemonic *.secret
    secret.txt token.txt password.txt passwords.txt api?key.txt *_api?key.txt apikey.txt

    .ssh/ .gnupg/ id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key
    *_rsa *_ed25519 *_ecdsa deploy_key deploy-key secring.gpg private*.asc secret*.asc
    *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keytab
    *.pk8 *.pkcs8 *.pkcs12 *.jceks *.ovpn *.agekey *.keychain-db wallet.dat acme.json
    key.properties keystore.properties signing.properties *.key.bak *.key.old *.pem.bak *.pem.old
    *[_-]deploy?key ssh?key private?key private?key.txt privatekey private*.der *key.der
    .git-crypt/keys/ wg[0-9].conf krb5cc_* .config/solana/id.json

    .netrc _netrc .git-credentials .config/git/credentials .npmrc .pypirc .pgpass pgpass.conf
    .my.cnf .mylogin.cnf .htpasswd .vault-token .s3cfg .boto .dockercfg .docker/config.json
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .config/gh/hosts.yml .config/rclone/rclone.conf .config/sops/age/ .huggingface/token
    .cache/huggingface/token .cache/huggingface/stored_tokens .streamlit/secrets.toml
    .vault?pass* vault?pass vault?pass.txt vault?password vault?password.txt
    .composer/auth.json .config/composer/auth.json .config/containers/auth.json .dockerconfigjson
    .gradle/gradle.properties .config/hub .config/glab-cli/config.yml .pg_service.conf
    .databrickscfg .sentryclirc kaggle.json .authinfo .msmtprc .smbcredentials .htdigest
    htpasswd .passwd-s3fs rclone.conf .rclone.conf .vault?key .dbt/profiles.yml .snowsql/config
    .auth/*.json .ngrok2/ngrok.yml .config/ngrok/ngrok.yml .config/op/config
    .ftpconfig sftp-config.json .vscode/sftp.json .erlang.cookie

    .aws/ .azure/ .config/gcloud/ .kube/config kubeconfig .terraformrc credentials.tfrc.json
    *.tfstate *.tfstate.backup credentials.json application_default_credentials.json
    client_secret*.json client-secret*.json *service?account*.json *serviceaccount*.json
    *firebase-adminsdk*.json *[._-]credentials.json *[_-]creds.json sa-key.json *-sa-key.json
    gcp?key.json gcloud?key.json keyfile.json token.pickle
    *accesskeys.csv *credentials.csv rootkey.csv *.publishsettings
    kubeconfig[._-]* *[._-]kubeconfig *[._-]kubeconfig.y*ml .kube/config[._-]* k3s.yaml talosconfig
    kube?config kube?config*.y*ml *-sa.json service?key.json firebase?key.json firebase-admin.json
    gcs?key.json google?key.json aws?credentials azureauth.json *.tfstate.*.backup .cloudflared/
    .netlify/config.json .vercel/auth.json .config/configstore/firebase-tools.json
    .oci/ .config/doctl/config.yaml .fly/config.yml .wrangler/config/

    .credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json
    agentguard/.launches/ agentguard/.checkpoints/

    .password-store/ .local/share/keyrings/ library/keychains/ .mozilla/firefox/
    .config/google-chrome/ .config/chromium/ .bash_history .zsh_history .psql_history
    .python_history .node_repl_history
    .mysql_history .rediscli_history .local/share/fish/fish_history

    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private/ /etc/wireguard/
    /etc/kubernetes/admin.conf /proc/**/environ
""")
"""Neither read nor written."""

PUBLIC = _words("""
    *[._-]example *[._-]sample *[._-]template *.tmpl *.tpl *.j2 *.dist
    .env[._-]example.* .env[._-]sample.* .env[._-]template.*
    *[._-]example.env *[._-]sample.env *[._-]template.env *[._-]example.json *[._-]sample.json
    *[._-]template.json *.example.y*ml *.sample.y*ml *.example.tfvars
    example*.env sample*.env template.env example[_-]*.json sample[_-]*.json
    .env.default .env.defaults .env.schema *.schema.json *.pub debug.keystore test_rsa test_ecdsa

    *.ts *.mts *.cts *.tsx *.js *.mjs *.cjs *.jsx *.py *.pyi *.go *.rs *.rb *.java *.kt *.cs
    *.vue *.svelte *.astro *.swift *.dart *.kts *.scala *.lua *.tf *.puml *.cc *.hpp
    *kube*config*.sh schema*/*.json
    *.c *.h *.cpp *.md *.mdx *.rst *.html
    .env/pyvenv.cfg .env/.gitignore .env/cachedir.tag .env/.lock .env/lib64
    *cert*.pem *crt*.pem *chain*.pem *bundle*.pem *public*.pem pub*.pem *[._-]pub.pem
    ca.pem ca[._-]*.pem *[._-]ca.pem rootca.pem roots.pem *csr.pem *crl.pem dhparam*.pem
    public.key *[._-]public.key *[._-]pub.key
""") + tuple(
    f"{folder}/{language}*.json"
    for folder in _words("locale locales _locales i18n l10n lang langs translations messages")
    for language in ("", "[a-z][a-z]/**/", "[a-z][a-z][a-z]/", "[a-z][a-z][_-]*/**/")
)
"""File names that only look like a secret's. They lift nothing inside a secret folder."""

NEVER_PUBLIC = _words("""
    *.bak *.backup *.old *.orig *.save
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
