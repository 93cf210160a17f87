"""How much like a secret a value must look, in each place where one can stand. A § stands for the value."""

import pytest

from memories.redaction.redactor import redact
from memories.redaction.values import MARK

# From the least like a secret to the most.
PLACEHOLDER = "changeme-here"
MESSAGE = "this is not for you"
WORD = "swordfish"
MIXED = "hunter2!x"
RANDOM = "Zq8xT4vNw2Lk9PbR"
NEXT_WEAKER = {MESSAGE: PLACEHOLDER, WORD: MESSAGE, MIXED: WORD, RANDOM: MIXED}
COMMIT = "52b8c4e9430d1edc4ffc0a473e8882aed41d624b"

# The weakest value that is removed from each spelling.
WEAKEST_REMOVED = {
    MESSAGE: ['SECRET_KEY = "§"', 'passphrase = "§"'],
    WORD: [
        # Names
        'password = "§"',
        'db_pass = "§"',
        'access_token = "§"',
        'TOKEN = "§"',
        'client_secret_key: "§"',
        # Forms
        'SECRET_KEY: "§"',
        "PASSWORD=§ ./run",
        "run password=§ now",
        "password: §",
        "url: ${db.password:§}",
        "<password>§</password>",
        '<entry name="password">§</entry>',
        "<key>password</key><string>§</string>",
        'define("DB_PASSWORD", "§")',
        'db.setPassword("§")',
        'db.withPassword("§")',
        'builder.password("§")',
        'DB_PASSWORD || "§"',
        'env.password || "§"',
        "login --password §",
        "ENV DB_PASSWORD §",
        'password: str = "§"',
        'password = String::from("§")',
        "password: `§`",
        # Commands
        "mysql -p§",
        "docker login -p §",
        "curl -u dev:§",
    ],
    MIXED: [
        # Names
        'pass = "§"',
        'token = "§"',
        'credentials = "§"',
        'get_password = "§"',
        'TOKEN_KEY = "§"',
        'DB_PASSWORD_REPLICA = "§"',
        'API_KEY_REPLICA = "§"',
        # Forms
        "API key: §",
        "    password = §",
        "\tpassword = §",
        "connect(password=§)",
        "connect(PASSWORD=§, port=1)",
        "Bad password: §",
        "password: § was refused",
        '["password", "§"]',
        '["DB_PASSWORD", "§"]',
        'define("password", "§")',
        'client.setSecret("§")',
        'a password or "§"',
        'password == "§"',
        'db_pw == "§"',
        "| password | § |",
        "login --secret §",
        "the password is §",
        "password §",
        '{"value": "§", "name": "DB_PASSWORD"}',
        # Commands and tables
        "tool -u dev -p §",
        "tool -u dev -P §",
        "user,password\nadmin,§",
        "INSERT INTO users (name, password) VALUES (lower('A'), '§')",
    ],
    RANDOM: [
        # Names
        'key = "§"',
        'tokens = "§"',
        'db_password_replica = "§"',
        'TOKEN_REPLICA = "§"',
        'existingSecret = "§"',
        # Forms
        "PASS: §",
        "src/password: §",
        "api_key:\n  §",
        'password = lookup("§")',
        '<a href="/password">§</a>',
        'checkPassword("§")',
        'secret == "§"',
        "|password|§|",
        "the secret is §",
        "the pass is §",
        '{"value": "§", "name": "key"}',
        # Commands
        "mysql -p §",
        "aws ssm put-parameter --value §",
        "curl -u §",
    ],
}
CASES = [(spelling, value) for value in WEAKEST_REMOVED for spelling in WEAKEST_REMOVED[value]]


@pytest.fixture(autouse=True)
def pilot():
    """Redaction touches nothing outside the text, so these tests are spared a scratch machine."""


@pytest.mark.parametrize(("spelling", "value"), CASES)
def test_a_value_at_the_threshold_is_removed(spelling, value):
    assert redact(spelling.replace("§", value)) == spelling.replace("§", MARK)


@pytest.mark.parametrize(("spelling", "value"), CASES)
def test_a_value_below_the_threshold_stays(spelling, value):
    weaker = NEXT_WEAKER[value]
    if weaker == MESSAGE and '"§"' not in spelling:  # a sentence is one value only in quotes
        weaker = PLACEHOLDER
    text = spelling.replace("§", weaker)
    assert redact(text) == text


@pytest.mark.parametrize(
    "name", ["keys", "tokenizer", "password_file", "PASSWORD_FILE", "cache_key", "next_token", "monkey"]
)
def test_some_names_never_hold_a_secret(name):
    text = f'{name} = "{RANDOM}"'
    assert redact(text) == text


@pytest.mark.parametrize("spelling", ['key: "§"', 'auth = "§"', "Commit key: §", "origin/fix-password §"])
def test_a_commit_under_a_vague_name_stays(spelling):
    text = spelling.replace("§", COMMIT)
    assert redact(text) == text


@pytest.mark.parametrize(
    "spelling", ['KEY="§"', 'api_key = "§"', 'salt = "§"', "/find?key=§", "/find?a=1&key=§", "password §"]
)
def test_a_key_that_looks_like_a_commit_is_removed(spelling):
    assert redact(spelling.replace("§", COMMIT)) == spelling.replace("§", MARK)


@pytest.mark.parametrize(
    "value",
    [
        "Zq8xT4vNw2Lk",  # the shortest
        "0123456789abcdef",
        "qzkxw7mrtpvb4hdj",
        "xQzKwPmRtVbNhGdJ",
        "correct-Zq8xT4vNw2Lk9",  # one word does not make it a name
    ],
)
def test_a_generated_value_is_removed_under_a_vague_name(value):
    assert redact(f'key = "{value}"') == f'key = "{MARK}"'


@pytest.mark.parametrize(
    "value",
    [
        "Zq8xT4vNw2L",  # too short
        "correct-horse-Zq8xT4vNw2Lk9PbR",
        "getUserByIdOrName",
        "userProfile2Settings",
        "XMLHttpRqstURLSchm",
    ],
)
def test_a_name_is_not_taken_for_a_generated_value(value):
    text = f'key = "{value}"'
    assert redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        'api_key = "abcdefg"',  # no service issues so short a key
        "pass: test_login!2",
        "pass: -q!x9abc",
        "secret: app/db-1",
        'define("DB_PASSWORD", "next_field")',
        "password=`pass show db`",
        "password: `dbPassword`",
        "curl -u user:pass",
        "curl -u user:password",
        "tool -u dev; other -p hunter2!x",
        "tool -u dev -phunter2!x",
        "docker login -p 8080",
        "name,key\nadmin,Zq8xT4vNw2Lk9PbR",
        "Give a name,password\nadmin,hunter2!x",
        "name,password\nadmin,hunter2!x,extra",
        "INSERT INTO users (password) VALUES (hash(x9!kq))",
    ],
)
def test_a_near_miss_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ('api_key = "§"', "abcdefgh"),
        ('password = "§"', "abc"),
        ('password = "§"', "pässwörd"),
        ("db_password: §", "test_login!2"),
        ('secret: "§"', "app/db-1"),
        ("PASS=§", MIXED),
        ("<password>§</password>", "a.b(c)"),
        ('password = "§"', f"{RANDOM}{MARK}{RANDOM}"),  # a mark inside does not excuse the rest
        ('password = "§"', "a.b(c)"),
        ("password = §", "Zq8x.T4v(Nw2#Lk9PbR"),
        ('token = "§"', f"for you {RANDOM}"),
    ],
)
def test_a_near_hit_is_removed(spelling, value):
    assert redact(spelling.replace("§", value)) == spelling.replace("§", MARK)


@pytest.mark.parametrize(
    "spelling",
    [
        "keyboard=1 password=§ tokens=2 secret=§",
        "mkdir -p a; docker login -p § && redis-cli -a §",
        "Bearer placeholder-goes-here, Bearer §",
        "name,password,city,token\na,§,Paris,§\nb,§,Rome,§",
        "a,password\nb,§\nc,d,token\ne,f,§",
        "| a | password |\n|---|---|\n| b | § |\n| c | § |",
    ],
)
def test_every_secret_in_a_text_is_removed(spelling):
    assert redact(spelling.replace("§", RANDOM)) == spelling.replace("§", MARK)


def test_a_long_password_after_an_option_is_removed_whole():
    assert redact(f"redis-cli -a {RANDOM * 20} ping") == f"redis-cli -a {MARK} ping"
