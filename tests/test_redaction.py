import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.redaction import MARK, redact

BODY = "Zx81Qw9LmN4vB7cK2pRt6YhU3sDf5GjA0eWi"


@pytest.mark.parametrize(
    "template",
    [
        *("sk-ant-api03-%s", "sk-proj-%s", "sk-%s", "ghp_%s", "github_pat_%s", "xoxb-1-%s", "AIza%s", "sk_live_%s"),
        *("npm_%s", "hf_%s", "glpat-%s", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.%s", "line\\nghp_%s"),
        *(
            "postgres://app:%s@db/x",
            "redis://:%s@cache",
            "https://u:p@ss%s@host/",
            "https://x/?a=1&access_token=%s&b=2",
        ),
        *("Authorization: Bearer %s", '"authorization": "Basic %s"', "-H 'X-Api-Key: %s'", "curl -u dev:%s x"),
        *("PGPASSWORD=%s psql", "export STRIPE_KEY=%s", "aws_secret_access_key = %s", "mysql -uroot -p%s"),
        *('{"clientSecret": "%s"}', '{\\"api_key\\": \\"%s\\"}', "  db_password: %s", "login --token %s"),
        *("SECRET_KEY = 'a b %s'", "Server=x;Password=%s;", 'env["API_TOKEN"] = "%s"'),
        "-----BEGIN RSA PRIVATE KEY-----\n%s\nab==\n-----END RSA PRIVATE KEY-----",
        *(
            "DB_PASSWORD_STAGING=%s",
            "API_KEY_OPENAI=%s",
            "PASS=%s",
            "Uid=sa;Pwd=%s;",
            '"auth":"%s"',
            "secret_key_base: %s",
        ),
        *("https://%s@github.com", "postgres://app:p/%s@db", "password: >-\n  %s", "IDENTIFIED BY '%s'"),
        *("DB_PASSWORD_REPLICA=%s", "SECRET_KEY_MINIO=%s"),
        *("DB_PASSWORD=Xk9(%s", "SECRET_KEY = '(k2#%s'", "- name: DB_PASSWORD\n  value: %s"),
        "-----BEGIN RSA PRIVATE KEY-----\n2\tProc-Type: 4,ENCRYPTED\n3\t%s",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n%s",
    ],
)
def test_secrets_go(template):
    result = redact(f"before {template % BODY} after")
    assert BODY[-12:] not in result and MARK in result and result.startswith("before") and result.endswith("after")


@pytest.mark.parametrize(
    "text",
    [
        "password: hunter2",
        "DB_PASSWORD=swordfish",
        "password: swordfish",
        "POSTGRES_PASSWORD: supersecret",
        "DB_PASSWORD=a.b.c",
        "--password swordfish",
        '"password": "a b"',
    ],
)
def test_weak_passwords_go_too(text):
    assert MARK in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "commit 52b8c4e9430d1edc4ffc0a473e8882aed41d624b",
        'cache_key = "52b8c4e9430d1edc4ffc0a473e8882aed41d624b"',
        "id: 43d1cd8e-ec36-465b-8a6d-b55e50b1f96b",
        f'"integrity": "sha512-{BODY}{BODY}=="',
        *("token = get_token(request)", "password = self.password", "def login(password: str, token: Token):"),
        *('api_key = os.environ["API_KEY"]', "max_tokens=4096", "connect(password=password)", "if token == other:"),
        *("PASSWORD=${DB_PASSWORD}", "token: ${{ secrets.TOKEN }}", "const token = await fetchToken();"),
        *('"next-auth": "^4.24.11"', 'credentials: "same-origin"', "token = req->token;", "token = Token::Ident;"),
        *("secret: process.env.JWT_SECRET!,", "password = new_password2", "Unexpected token: 'identifier'"),
        *(
            "http://localhost:3000?email=a@b.com",
            "PASSWORD_FILE=/run/secrets/db",
            "TOKEN_TTL=86400000",
            "token_type: bearer",
        ),
        *("git@github.com:a/b.git", "http://localhost:8000/a@b", "PWD=/home/dev", "task-list-of-twenty-letters"),
        *('"js-tokens": "^4.0.0"', "The token: it expires.", "--- PASS: TestToken (0.00s)", "password: string;"),
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@given(
    st.lists(st.sampled_from(["token", "=", ": ", '"', "'", " ", "\n", "://", "@", "İ", BODY, "Bearer ", MARK])).map(
        "".join
    )
)
def test_a_key_is_found_whatever_surrounds_it(text):
    assert "ghp_" not in redact(f"{text} ghp_{BODY} {text}")
