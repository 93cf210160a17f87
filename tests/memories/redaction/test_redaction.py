"""Examples of secrets that must go, and of harmless text that must stay.

Add a token with a prefix or format of its own to VENDOR_TOKENS, and a secret that only the text around it gives away to
SPELLINGS. Add what must stay to HARMLESS.
"""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.redaction.redactor import redact
from memories.redaction.values import MARK

BODY = "Zx81Qw9LmN4vB7cK2pRt6YhU3sDf5GjA0eWi"
SECRET = "Zq8xT4vNw2Lk9PbR"
HEX = "0123456789abcdef" * 2

# Each is a whole token. Give it a body of its own if BODY has the wrong length or alphabet for its format.
VENDOR_TOKENS = [
    f"sk-ant-api03-{BODY}",
    f"sk-proj-{BODY}",
    f"sk-{BODY}",
    f"hf_{BODY}",
    f"nvapi-{BODY}",
    f"ghp_{BODY}",
    f"github_pat_{BODY}",
    f"glpat-{BODY}",
    f"ATATT3x{BODY}",
    f"npm_{BODY}",
    f"AKIA{SECRET.upper()}",
    f"AIza{BODY}",
    f"sb_secret_{BODY}",
    f"dapi{HEX}{SECRET}",
    f"tskey-auth-{SECRET}-{SECRET}",
    f"dp.pt.{BODY}",
    f"sk_live_{BODY}",
    f"sq0atp-{BODY}",
    f"xoxb-1-{BODY}",
    f"key-{HEX}",
    f"glsa_{BODY}",
    f"sntrys_{BODY}",
    f"PMAK-{BODY}",
    f"ntn_{BODY}",
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
]

# A § stands for the secret.
SPELLINGS = {
    "typed and aligned assignments": [
        'const dbPassword = "§"',
        'apiKey := "§"',
        '\tPassword:     "§",',
        'var clientSecret []byte = []byte("§")',
        'jwtKey := []byte("§")',
        'const API_KEY: &str = "§";',
        'static SECRET: &\'static str = "§";',
        'let password = String::from("§");',
        'let token: String = "§".to_string();',
        'private static final String API_SECRET = "§";',
        'char[] password = "§".toCharArray();',
        'val apiToken: String? = "§"',
        'storePassword "§"',
        "keyPassword '§'",
        'public string ClientSecret { get; set; } = "§";',
        'var password = @"§";',
        'let apiKey: String = "§"',
        'NSString *apiKey = @"§";',
        "$db_pass = '§';",
        "'password'  => '§',",
        "$config['encryption_key'] = '§';",
        "config.secret_key_base = '§'",
        ':api_key => "§"',
        'ENV["API_TOKEN"] ||= "§"',
        'ENV.fetch("SECRET_KEY") { "§" }',
        'master_password   = "§"',
        'variable "db_password" {\n  type = string\n  default = "§"\n}',
        '#define WIFI_PASSWORD "§"',
        'const char password[] = "§";',
        'api_key: Optional[str] = "§"',
        'password: SecretStr = SecretStr("§")',
        'api_key <- "§"',
        'const apiKey: string = "§";',
        'var apiKey string = "§"',
        'SECRET_KEY = b"§"',
        'password                = "§"',
        "dbPass: '§'",
        'API_KEY = (\n    "§"\n)',
        'Dim password As String = "§"',
        'user, password = "admin", "§"',
    ],
    "shells and build files": [
        '$env:API_KEY = "§"',
        '$pw = ConvertTo-SecureString "§" -AsPlainText -Force',
        "Connect-Server -User sa -Password §",
        "set -gx GITHUB_TOKEN §",
        "setenv DB_PASSWORD §",
        'setx API_KEY "§"',
        "ENV DB_PASSWORD §",
        "ARG NPM_TOKEN=§",
        "API_TOKEN ?= §",
        "DB_PASSWORD := §",
        "DB_PW=§",
        "set -x API_TOKEN §",
    ],
    "files of logins": [
        "machine api.example.com login dev password §",
        "machine example.com\n  login dev\n  password §",
        "db.example.com:5432:shop:app:§",
        "admin:$apr1$Xy12abcd$§",
    ],
    "a tool's argument": [
        "htpasswd -bc .htpasswd admin §",
        "docker login -u dev -p § registry.example.com",
        "echo § | docker login -u dev --password-stdin",
        "mongosh -u root -p § --authenticationDatabase admin",
        "mongodump --username root --password=§",
        "ldapsearch -x -D cn=admin,dc=x -w § -b dc=x",
        "openssl rsa -in a.pem -passin pass:§",
        "openssl enc -aes-256-cbc -k § -in a",
        "keytool -list -keystore a.jks -storepass §",
        "smbclient //host/share -U dev%§",
        "aws configure set aws_secret_access_key §",
        "vault login §",
        "vault kv put secret/db password=§",
        "kubectl create secret generic db --from-literal=password=§",
        "kubectl create secret generic app --from-literal=stripe=§",
        "npm config set //registry.npmjs.org/:_authToken §",
        "git config --global github.token §",
        "sqlcmd -S db -U sa -P §",
        "sqlplus scott/§@orcl",
        "unzip -P § a.zip",
        "7z x a.7z -p§",
        'ssh-keygen -t ed25519 -N "§" -f key',
        "mosquitto_pub -h mq -u dev -P § -t x",
        "twine upload -u __token__ -p § dist/*",
        "rabbitmqctl add_user app §",
        'echo "root:§" | chpasswd',
        "redis-server --requirepass §",
        "requirepass §",
        "http -a dev:§ example.com",
        "wget --http-password=§ https://x",
        "java -Dspring.datasource.password=§ -jar a.jar",
        'dotnet user-secrets set "Db:Password" "§"',
        "az keyvault secret set --vault-name v --name db --value §",
        "helm install x --set auth.rootPassword=§",
        "redis-cli -a § ping",
        "az login --service-principal -u id -p §",
        "gh secret set API_TOKEN --body §",
        "mysql -u root \\\n  -p§",
        "sshpass -p § ssh -p 22 x",
        "net user dev § /add",
        "xfreerdp /u:dev /p:§ /v:h",
        "mc alias set s3 https://h minio §",
        "aws ssm put-parameter --name /prod/db --value § --type SecureString",
        "fly secrets set A=1 STRIPE=§",
        'wrangler secret put API_KEY <<< "§"',
        "wpa_passphrase Home §",
        "mysqladmin -u root password §",
        "curl -u §: x",
    ],
    "calls": [
        'dataSource.setPassword("§");',
        'builder.apiKey("§").build()',
        'client.WithToken("§")',
        'requests.get(url, auth=("dev", "§"))',
        'HTTPBasicAuth("dev", "§")',
        'new NetworkCredential("dev", "§")',
        'smtp.login("dev@example.com", "§")',
        'DriverManager.getConnection(url, "root", "§")',
        'props.put("password", "§");',
        'os.environ.setdefault("SECRET_KEY", "§")',
        'headers.set("X-Api-Key", "§")',
        'jwt.sign(payload, "§")',
        'createHmac("sha256", "§")',
        'Fernet(b"§")',
        'if password == "§":',
    ],
    "defaults": [
        'const secret = process.env.JWT_SECRET || "§";',
        "const key = process.env.API_KEY ?? '§'",
        "password: ${DB_PASSWORD:-§}",
        "spring.datasource.password=${DB_PASS:§}",
        'SECRET_KEY = env("SECRET_KEY", default="§")',
    ],
    "XML": [
        '<add key="ApiKey" value="§"/>',
        '<property name="hibernate.connection.password">§</property>',
        '<user username="tomcat" password="§" roles="x"/>',
        '<wsse:Password Type="PasswordText">§</wsse:Password>',
        "<key>API_KEY</key>\n<string>§</string>",
        '<string name="maps_api_key">§</string>',
        "<ClientSecret>\n  §\n</ClientSecret>",
        "<secretKey><![CDATA[§]]></secretKey>",
        '<meta-data android:name="com.google.geo.API_KEY" android:value="§"/>',
        "<password>§</password>",
    ],
    "name and value pairs": [
        '{"ParameterKey": "DBPassword", "ParameterValue": "§"}',
        '{ name = "API_TOKEN", value = "§" }',
        "- key: SESSION_SECRET\n  value: §",
        '{"value": "§", "name": "DB_PASSWORD"}',
        "define('DB_PASSWORD', '§');",
        'os.getenv("DB_PASSWORD", "§")',
        '{"name": "DB_PASSWORD", "value": "§"}',
    ],
    "SQL": [
        "CREATE ROLE app PASSWORD '§';",
        "CREATE LOGIN app WITH PASSWORD = N'§';",
        "ALTER USER 'a'@'%' IDENTIFIED WITH mysql_native_password BY '§';",
        "CREATE USER scott IDENTIFIED BY §;",
        "SET PASSWORD FOR 'a'@'h' = PASSWORD('§');",
        "UPDATE users SET password = crypt('§', gen_salt('bf'));",
        "INSERT INTO users (name, password) VALUES ('admin', '§');",
    ],
    "tables and labels": [
        "| `DB_PASSWORD` | `§` | the database |",
        "| User | Password |\n|---|---|\n| admin | § |",
        "**Password:** §",
        "- **API key**: `§`",
        "API key: §",
        "Client Secret: §",
        "Secret access key : §",
        "Your temporary password is: §",
        "The admin password is §",
        "Unseal Key 1: §",
        "token                §",
        "| API_KEY | § |",
        "Password: `§`",
        "user,password\nadmin,§",
        "<b>Password:</b> §",
        "Password for admin: §",
    ],
    "signed URLs": [
        "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=§",
        "https://storage.googleapis.com/b/o?X-Goog-Signature=§&x=1",
        "https://d1.cloudfront.net/a?Expires=1&amp;Signature=§&amp;Key-Pair-Id=K2",
        "https://app.azurewebsites.net/api/f?code=§",
        "https://api.openweathermap.org/data?q=x&appid=§",
        "https://x.blob.core.windows.net/c?sv=2022&sig=§",
        "https://api.example.com/v1?key=§",
        "https://api.telegram.org/bot123456789:§§/getMe",
        "https://hooks.slack.com/services/T0/B0/§",
        "https://discord.com/api/webhooks/1234/§",
    ],
    "connection strings": [
        "Endpoint=sb://x/;SharedAccessKeyName=Root;SharedAccessKey=§",
        "app:§@tcp(db:3306)/shop",
        "host=db user=app password=§ dbname=shop",
        "jdbc:oracle:thin:scott/§@db:1521/orcl",
        "https://§§@o1.ingest.sentry.io/2",
        "user:§@host",
    ],
    "headers and settings": [
        "Set-Cookie: sessionid=§; HttpOnly",
        "X-Auth-Key: §",
        "Ocp-Apim-Subscription-Key: §",
        'psk="§"',
        "PresharedKey = §",
        "PrivateKey = §",
        "tls.key: §§",
        "MAILGUN_APIKEY: §",
        "AUTH_SALT=§",
        "Authorization: §",
        '"SecretString": "§"',
        "client-key-data: §",
        "api_keys:\n  - §",
    ],
}
HARMLESS = {
    "settings about secrets": [
        "PASSWORD_MIN_LENGTH=12",
        "TOKEN_EXPIRY=3600",
        "ACCESS_TOKEN_LIFETIME=15m",
        "SECRET_BACKEND=vault",
        "SECRET_MANAGER_REGION=eu-west-1",
        "PASSWORD_ALGORITHM=pbkdf2_sha256",
        "TOKEN_ISSUER=https://auth.example.com",
        "TOKEN_AUDIENCE=api-v2-clients",
        "USE_TOKEN=true",
        "REQUIRE_PASSWORD=1",
        "MAX_TOKEN=100000",
        "AUTH_PROVIDER=auth0",
        "API_KEY_HEADER=X-Api-Key",
        "SECRET_STORE=aws-sm2",
        "PASSWORD_POLICY=strong",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/sa.json",
        "SSH_PRIVATE_KEY=~/.ssh/id_ed25519",
        "private_key: certs/server.key",
        "password_encryption = scram-sha-256",
        "PasswordAuthentication no",
        "TOKEN_LIMIT=128000",
        "PASSWORD_HASHER=argon2",
        'TOKEN_PREFIX = "Bearer_x"',
        "permissions:\n  id-token: write",
        'const TOKEN_KEY = "auth_token";',
    ],
    "types": [
        "password: Optional[str] = None",
        "token: CancellationToken",
        "  apiKey: string | undefined;",
        "secret: Uint8Array",
        "password: &str,",
        'Password string `json:"password"`',
        "password VARCHAR(255) NOT NULL,",
        "token: Base64String;",
        "  credentials: AwsCredentialIdentity",
        "val password: String? = null",
        "  password: varchar",
        "password: Secret<String>,",
        "def verify(token: string): Result",
        "private_key: Ed25519PrivateKey",
    ],
    "tables": [
        "| password | string | The user's password |",
        "| token | varchar(255) | not null |",
        "| API_KEY | required | Your key |",
        "| `GITHUB_TOKEN` | Token used for API calls |",
        "| Name | Token |\n|---|---|\n| plus | PLUS |",
    ],
    "messages": [
        "Invalid password: too short",
        "error: bad credentials: 401",
        "Error: missing token: GITHUB_TOKEN",
        "failed to fetch secret: context deadline exceeded",
        "refresh token: expired_at=2025-01-01",
        "Enter password: ",
        "Password: ********",
        "API key: not set",
        "API key: (none)",
        "**Password:** required",
        "**Token**: see `docs/auth.md`",
        "The password is incorrect.",
        "The token is base64-encoded",
        "SyntaxError: Unexpected token: 'function'",
        "error: invalid token: signature-mismatch",
        "could not read Password: terminal prompts disabled",
        "  password: hashed",
        "pass --password interactively",
        'identified by "name" in the list',
    ],
    "labels and constants": [
        '"password": "Password must be at least 8 characters"',
        '"forgotPassword": "Forgot your password?"',
        '"confirmPassword": "Confirm password"',
        '"password": "Passwort"',
        '"password": "Mot de passe"',
        '"password": "パスワード"',
        '"apiKey": "API Key"',
        'INVALID_TOKEN = "invalid_token"',
        'ACCESS_TOKEN = "access_token"',
        "const RESET_PASSWORD = 'auth/RESET_PASSWORD';",
        'resetPassword: "/account/reset-password"',
        '"password": "Password",',
    ],
    "verdicts and counts": [
        "PASS: 412/412",
        "pass: 1204, fail: 0",
        "PASS: test_login_2fa",
        "PASS src/auth/token.test.ts (5.2 s)",
        "pass=98.5%",
        "first pass: 1200ms",
        "tokens: 15320",
        "token: 128000",
        "input_token: 1,204,332",
        "Nightly run PASS: 412/412 tests",
        "**Test 1: Password Reset** (seemed complete)",
    ],
    "versions": [
        '"jsonwebtoken": "9.0.2"',
        '"@octokit/auth-token": ">=4.0.0 <5"',
        'secret-service = "3.0"',
        "django-auth==2.1.0",
        '"csrf-token": "workspace:*"',
    ],
    "names of stored secrets": [
        "existingSecret: postgres-credentials",
        "secretKeyRef:\n  name: db-secret\n  key: password",
        "imagePullSecret: regcred",
        "tlsSecret: wildcard-tls-2024",
        "kubectl get secret db-credentials -o yaml",
        "kubectl create secret generic db --from-file=password=./pw.txt",
        "docker build --secret id=npmrc,src=.npmrc .",
        "  secret: tls-cert",
        "secretName: my-tls-secret",
    ],
    "a parser's tokens": [
        'pad_token = "[PAD]"',
        'bos_token: "<s>"',
        '"unk_token": "<unk>"',
        "token='identifier'",
        "Token(type=NAME, token='print')",
        'eos_token="<|im_end|>"',
    ],
    "references and code": [
        "PASSWORD=$DB_PASSWORD",
        'password: "{{ vault_db_password }}"',
        "set PASSWORD=%DB_PASS%",
        "password = var.db_password",
        "password: !secret db_password",
        "password: <%= ENV['DB_PASSWORD'] %>",
        "API_KEY=$(cat key.txt)",
        "$password = $request->input('password');",
        "token = tokens[0]",
        "self.token = token2",
        "password = password1",
        "secret = base64.b64decode(raw)",
        'fields = ("username", "password", "email")',
        'request.POST.get("password", "")',
        '["token", "refresh_token"]',
        'form.add_error("password", "This field is required.")',
        'parser.add_argument("--token", "-t", help="API token")',
        'getToken("github")',
        "setPassword(e.target.value)",
        "SELECT id, password FROM users WHERE token = ?",
        "WHERE password = :password",
        "password = hashed",
        "password: z.string().min(8)",
        "client(token=token).create(name)",
        'token = r"[-!#$%&*+0-9a-zA-Z]+"',
        "PASSWORD=`pwgen 16`",
    ],
    "placeholders": [
        "API_KEY=your-api-key-here",
        "API_KEY=<your key>",
        "TOKEN=...",
    ],
    "commands": [
        'docker login -u dev -p "$REGISTRY_PASSWORD"',
        "docker run -p 8080:80 nginx",
        "mkdir -p build/out2",
        "mysql -u root -p shop",
        "redis-cli -h cache -p 6379 ping",
        "psql -p 5432 -U app",
        "ssh -p 2222 dev@host",
        "vault login -method=oidc",
        "gh secret set API_TOKEN < token.txt",
        "--token TOKEN   the access token",
        "use --password instead of a prompt",
        'rg "token|policy|quota" .',
        "Start devserver -u http://localhost:8080 and check with curl",
        "After login run mkdir -p build",
        "docker run -u 1000:1000 -p 127.0.0.1:80:80 x",
    ],
    "markup": [
        '<input type="password" name="password" value="">',
        '<label for="password">Password</label>',
        "<password>${env.DB_PASSWORD}</password>",
        '<string name="password">Enter your password</string>',
        '<add key="TokenLifetime" value="3600"/>',
        '<a href="/reset-password">Reset</a>',
    ],
    "other keys and words": [
        "https://example.com/search?key=name&sort=asc",
        "https://example.com/err?code=404",
        'sort_key = "created_at"',
        'key: "user-profile-2024"',
        "primary_key=True",
        'public_key = "Mv3Hc7Rb1Yd5Gs9Ke2Wn6Tj4"',
        "bypass=cloudflare1",
        "compass: north-2",
        "author: jdoe1984",
        "auth: oauth2",
        "signature: (a: int) -> str",
        "src/token.py:12:5: E501 line too long",
        "tests/test_auth.py::test_token PASSED",
        "image: vault/secret:1.15.2",
        "arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-AbCdEf",
        "token: 2025-01-01T10:00:00Z",
        '"--color-token": "#ff00aa"',
        "OLDPWD=/home/dev/app2",
        "nextPageToken: null",
        "src/auth/token:12:error",
        "http://localhost:3000,admin@example.com",
        "http://[::1]:8080/a@b",
        "class sk-Folding-cube-grid-container1",
        '"key": "43d1cd8e-ec36-465b-8a6d-b55e50b1f96b"',
        "Cache restored from key: setup-go-Linux-x64-ubuntu24-43b7579a009656177b315c",
    ],
}


@pytest.fixture(autouse=True)
def pilot():
    """Redaction touches nothing outside the text, so these tests are spared a scratch machine."""


@pytest.mark.parametrize("token", VENDOR_TOKENS)
def test_a_vendors_token_goes_with_no_name_beside_it(token):
    assert redact(f"before {token} after") == f"before {MARK} after"


@pytest.mark.parametrize(
    "template",
    [
        "line\\nghp_%s",
        "postgres://app:%s@db/x",
        "redis://:%s@cache",
        "https://u:p@ss%s@host/",
        "https://x/?a=1&access_token=%s&b=2",
        "Authorization: Bearer %s",
        '"authorization": "Basic %s"',
        "-H 'X-Api-Key: %s'",
        "curl -u dev:%s x",
        "PGPASSWORD=%s psql",
        "export STRIPE_KEY=%s",
        "aws_secret_access_key = %s",
        "mysql -uroot -p%s",
        '{"clientSecret": "%s"}',
        '{\\"api_key\\": \\"%s\\"}',
        "  db_password: %s",
        "login --token %s",
        "SECRET_KEY = 'a b %s'",
        "Server=x;Password=%s;",
        'env["API_TOKEN"] = "%s"',
        "-----BEGIN RSA PRIVATE KEY-----\n%s\nab==\n-----END RSA PRIVATE KEY-----",
        "DB_PASSWORD_STAGING=%s",
        "API_KEY_OPENAI=%s",
        "PASS=%s",
        "Uid=sa;Pwd=%s;",
        '"auth":"%s"',
        "secret_key_base: %s",
        "https://%s@github.com",
        "postgres://app:p/%s@db",
        "password: >-\n  %s",
        "IDENTIFIED BY '%s'",
        "DB_PASSWORD_REPLICA=%s",
        "SECRET_KEY_MINIO=%s",
        "DB_PASSWORD=Xk9(%s",
        "SECRET_KEY = '(k2#%s'",
        "- name: DB_PASSWORD\n  value: %s",
        "-----BEGIN RSA PRIVATE KEY-----\n2\tProc-Type: 4,ENCRYPTED\n3\t%s",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n%s",
    ],
)
def test_a_secret_goes_from_the_middle_of_a_text(template):
    result = redact(f"before {template % BODY} after")
    assert BODY[-12:] not in result
    assert MARK in result
    assert result.startswith("before")
    assert result.endswith("after")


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
        "token = get_token(request)",
        "password = self.password",
        "def login(password: str, token: Token):",
        'api_key = os.environ["API_KEY"]',
        "max_tokens=4096",
        "connect(password=password)",
        "if token == other:",
        "PASSWORD=${DB_PASSWORD}",
        "token: ${{ secrets.TOKEN }}",
        "const token = await fetchToken();",
        '"next-auth": "^4.24.11"',
        'credentials: "same-origin"',
        "token = req->token;",
        "token = Token::Ident;",
        "secret: process.env.JWT_SECRET!,",
        "password = new_password2",
        "Unexpected token: 'identifier'",
        "http://localhost:3000?email=a@b.com",
        "PASSWORD_FILE=/run/secrets/db",
        "TOKEN_TTL=86400000",
        "token_type: bearer",
        "git@github.com:a/b.git",
        "http://localhost:8000/a@b",
        "PWD=/home/dev",
        "task-list-of-twenty-letters",
        '"js-tokens": "^4.0.0"',
        "The token: it expires.",
        "--- PASS: TestToken (0.00s)",
        "password: string;",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


FRAGMENTS = ["token", "=", ": ", '"', "'", " ", "\n", "://", "@", "İ", BODY, "Bearer ", MARK]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join), st.sampled_from(VENDOR_TOKENS))
def test_a_key_is_found_whatever_surrounds_it(text, token):
    prefix = token[:4]
    assert prefix not in redact(f"{text} {token} {text}")


@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_loses_its_secret(kind):
    results = [redact(spelling.replace("§", SECRET)) for spelling in SPELLINGS[kind]]
    assert [result for result in results if SECRET in result] == []


@pytest.mark.parametrize("kind", HARMLESS)
def test_every_harmless_line_stays(kind):
    assert [line for line in HARMLESS[kind] if redact(line) != line] == []


@pytest.mark.parametrize(
    "spelling",
    [
        "Server=db;Password=§;User Id=sa",
        "https://x/?token=§&page=2",
        "connect(password='§', port=5432)",
        "<password>§</password>",
        "| User | Password | Role |\n|---|---|---|\n| admin | § | owner2 |",
        "INSERT INTO users (name, password, team) VALUES ('a', '§', 'north2'), ('b', '§', 'south2');",
        "İİ password: §, then İ",
    ],
)
def test_only_the_secret_goes(spelling):
    assert redact(spelling.replace("§", SECRET)) == spelling.replace("§", MARK)


@pytest.mark.parametrize(
    ("spelling", "password"),
    [
        ("DB_PASSWORD=§", "$ZQ_x9!k"),
        ("DB_PASSWORD=§", "p@ss&word;x"),
        ("DB_PASSWORD=§", "password"),
        ("password: §", "12345678"),
        ('password = "§"', "correct horse battery staple"),
        ('SECRET_KEY = "§"', "this is not for you"),
        ("redis-cli -a § ping", "swordfish"),
        ("The admin password is §", "hunter2"),
    ],
)
def test_a_password_that_a_person_chose_goes(spelling, password):
    assert redact(spelling.replace("§", password)) == spelling.replace("§", MARK)


def test_a_long_value_goes_whole():
    assert redact(f"client-key-data: {BODY * 200}==\nnext") == f"client-key-data: {MARK}\nnext"


ALL_SPELLINGS = [spelling for spellings in SPELLINGS.values() for spelling in spellings]
ALL_HARMLESS = [line for lines in HARMLESS.values() for line in lines]


@given(
    lines=st.lists(st.sampled_from(VENDOR_TOKENS + ALL_SPELLINGS + ALL_HARMLESS), max_size=8),
    separator=st.sampled_from(["", " ", "\n", ",", '"']),
    value=st.sampled_from([SECRET, "hunter2", MARK]) | st.sampled_from(VENDOR_TOKENS) | st.text(max_size=12),
)
def test_redacting_again_changes_nothing(lines, separator, value):
    redacted = redact(separator.join(lines).replace("§", value))
    assert redact(redacted) == redacted


@given(st.sampled_from(ALL_SPELLINGS), st.sampled_from(ALL_HARMLESS), st.sampled_from(ALL_HARMLESS))
def test_a_secret_goes_whatever_lines_surround_it(spelling, above, below):
    assert SECRET not in redact("\n".join([above, spelling.replace("§", SECRET), below]))
