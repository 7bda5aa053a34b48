import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.core.secrets.filter import PLACEHOLDER, SecretFilter
from sluice.core.secrets.stream import StreamFilter
from support.made_up import held_out, made_up, with_secrets

SECRETS = r"""
token: ⟦ghp_{a36}⟧
see ⟦ghp_{A36}⟧, ⟦AKIA{B16}⟧ and ⟦sk-{a48}⟧.
id=⟦{jwt}⟧
"line one\n⟦xoxp-{d11}-{d11}-{h32}⟧"
é 日本 İ ⟦acme_live_{a40}⟧
https://api.telegram.org/bot{d9}:⟦AA{u33}⟧/getMe
      POSTGRES_PASSWORD: ⟦hunter2⟧
      POSTGRES_PASSWORD: ⟦supersecret⟧
      MYSQL_ROOT_PASSWORD: ⟦SuperSecretPass⟧
      - DB_PASSWORD=⟦my_db_pass_word⟧
  password: ⟦correct-horse-battery⟧  # rotate this
  password: ⟦Tr0ub4dor&3⟧
  password: ⟦p@ss(w0rd⟧
  password: "⟦correct horse battery staple⟧"
  password: "⟦Blue Tiger 42!⟧"
  password: ⟦pässwörd99⟧
  password: ⟦83920174⟧
  auth: { user: "me", pass: "⟦s3cr3t!⟧" },
DB_PASSWORD=${DB_PASSWORD:-⟦{password}⟧}
PASS=⟦{password}⟧
password: "⟦jhK4KFZ9Fr1MZfV7sO$U⟧"
DB_PASSWORD=⟦*r53nKPgZDw0ZtaMGfqc⟧
API_KEY_WEATHER: ⟦{a32}⟧
FB_PAGE_ACCESS_TOKEN: ⟦{a32}⟧
const secret = process.env.JWT_SECRET || "⟦{a32}⟧";
api_key: str | None = "⟦{a32}⟧"
SECRET_KEY = config("SECRET_KEY", default="⟦{a32}⟧")
SECRET_KEY = '⟦m^k-4fd$(0__@swrtxagi2*9hw5gd4l6i⟧'
DATABASE_URL=postgres://app:⟦s3cret⟧@db/app
url: mysql://root:⟦p@ss{d4}⟧@localhost/db
jdbc:postgresql://h/db?user=u&password=⟦{a12}⟧&ssl=true
Server=x;Password=⟦{password}⟧;User Id=sa
api_key: ⟦{h32}⟧
aws_secret_access_key = ⟦/{b39}⟧
API_TOKEN=⟦abc123def456⟧
SESSION_SECRET: str = "⟦{a20}⟧"
os.environ["SERVICE_TOKEN"] = "⟦{a30}⟧"
os.getenv("DB_PASSWORD", "⟦{password}⟧")
environ({'A': 'b', 'AWS_SECRET_ACCESS_KEY': '⟦{b40}⟧'})
{\"client_secret\":\"⟦{u32}⟧\"}
<Password>⟦{password}⟧</Password>
- name: API_SECRET¶  value: ⟦{a18}⟧
Authorization: Bearer ⟦{u40}⟧
Authorization: Basic ⟦dXNlcjpwYXNzd29yZA==⟧
tool --password ⟦{password}⟧ --verbose
tool --token=⟦{h40}⟧
mysql -uroot -p⟦{password}⟧ db
password ⟦{password}⟧
private_key: ⟦{b900}⟧
{begin RSA}¶⟦MII{b61}⟧¶⟦{b64}⟧¶⟦{b10}==⟧¶{end RSA}
key: |¶  {begin}¶  ⟦MII{b61}⟧¶  ⟦{b20}⟧¶  {end}¶other: value
+{begin}¶+⟦MII{b61}⟧¶+⟦{b22}==⟧¶+{end}
"{begin}\n⟦MII{b61}⟧\n⟦{b22}==⟧\n{end}\n"
KEY="{begin} ⟦MII{b61}⟧ ⟦{b64}⟧ ⟦{b6}==⟧ {end}"
⟦{b64}⟧¶⟦{b18}==⟧¶{end}
deploy.yml:12:    ⟦{b64}⟧
""".strip().splitlines()

ORDINARY = r"""
password = request.form["password"]
password = get_password(user)
self.password = secret_value
connect(user=user, password=password, token=token2)
password: string;
password: SecretStr
private_key: Ed25519PrivateKey
"password": "Password", "forgotPassword": "Forgot your password?", "token": "Token expired"
"password": "Mot de passe", "newPassword": "Contraseña", "secret": "パスワード"
CLIENT_SECRET = "client_secret"
'password' => 'required|string|min:8',
'password' => ['nullable', 'min:8'], 'new_password' => ['min:8'], 'old_password' => ['current_password:web'],
errors == ["password": ["too_short"]], secret: ["create", "delete"]
POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
password: "{{ vault_password }}"
token: ${{ secrets.GITHUB_TOKEN }}
API_KEY=your-api-key-here
OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
password: !secret db_password
password_file: /run/secrets/db_password
private_key: ./certs/server.key
postgres://user:password@localhost:5432/db and http://localhost:8080/a@b
PWD=/home/dev/project
--- PASS: TestLogin2 (0.01s)
Pass `stream=True` to get tokens
max_tokens: 4096
"nextPageToken": "{a40}", "public_key": "{b44}", "cache_key": "{h32}"
"integrity": "sha512-{b86}=="
commit {h40}
{h64}
id: {uuid} call_{a24} toolu_01{a22}
"pbkdf2-password": "1.2.1", "jsonwebtoken": "^9.0.2"
task-scheduler-configuration-for-production sk-learn-is-a-library-for-learning
-----BEGIN CERTIFICATE-----¶MII{b61}¶{b64}¶{b10}==¶-----END CERTIFICATE-----
if line == "{begin}":¶    return parse_private_key_from_the_following_lines
""".strip().splitlines()


def example(template):
    return with_secrets(template.replace("¶", "\n"))


@pytest.fixture
def secrets():
    return SecretFilter(b"key")


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
@pytest.mark.parametrize("template", SECRETS)
def test_a_secret_is_hidden_and_nothing_else(secrets, template, ending):
    text, values = example(template)
    text = text.replace("\n", ending or "\n") + ending
    hidden = secrets.hide(text)
    assert [secrets.value_of(each) for each in PLACEHOLDER.finditer(hidden)] == values
    assert PLACEHOLDER.sub(secrets.value_of, hidden) == text
    assert secrets.hide(hidden) == hidden


@pytest.mark.parametrize("template", ORDINARY)
def test_ordinary_text_is_left_alone(secrets, template):
    text, _ = example(template)
    assert secrets.hide(text) == text


def test_a_placeholder_depends_on_the_value_and_the_key_alone(secrets):
    token = made_up("ghp_{a36}")
    assert secrets.hide(token) == SecretFilter(b"key").hide(f"a {token}")[2:]
    assert secrets.hide(token) not in (SecretFilter(b"other").hide(token), secrets.hide(made_up("ghp_{a37}")))


def test_a_known_value_is_hidden_wherever_it_stands(secrets):
    secrets.learn(['odd "value" 7', "tiger42", "postgres", "shop_dev"])
    assert secrets.hide("shop_dev/a.py") == "shop_dev/a.py"
    hidden = secrets.hide(json.dumps(['odd "value" 7', "odd%20%22value%22%207", "tiger42", "tiger421", "postgres"]))
    assert json.loads(PLACEHOLDER.sub("?", hidden)) == ["?", "?", "?", "tiger421", "postgres"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*SECRETS, "said open sesame 99 twice"]), max_size=4), st.integers(1, 90))
def test_output_is_hidden_alike_wherever_it_is_split(templates, size):
    secrets = SecretFilter(b"key")
    secrets.learn(["open sesame 99"])
    text = "\n".join(example(template)[0] for template in templates if not template.startswith("⟦"))
    stream = StreamFilter(secrets)
    shown = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + stream.flush() == secrets.hide(text)


def test_progress_shows_before_its_line_ends(secrets):
    stream = StreamFilter(secrets)
    assert [stream.feed(piece) for piece in ("test_a.py ", "..", ".")] == ["test_a.py ", "..", "."]


def test_a_generated_password_is_hidden_though_it_has_no_digit(secrets):
    chance = random.Random(0)
    passwords = ["".join(chance.choices(string.ascii_letters, k=8)) for _ in range(500)]
    assert sum(each in secrets.hide(f'password = "{each}"') for each in passwords) < 25


@pytest.mark.parametrize("value", ["myDBPassword", "storedValue", "Contraseña", "Kennwort", "Jelszo:"])
def test_a_label_or_variable_is_no_generated_password(secrets, value):
    assert value in secrets.hide(f'password: "{value}"')


def test_a_fallback_key_is_hidden_as_django_makes_it(secrets):
    key = "django-insecure-" + "q7!v(x2k$w_9m#z4t&0p)b8^c=j5+r@1n-h6*d3%f7y2g9s4e1"
    assert key not in secrets.hide(f'SECRET_KEY_FALLBACKS = ["{key}"]')


def test_the_held_out_secrets_are_hidden():
    secrets = SecretFilter(b"key")
    hidden = [value not in secrets.hide(text) for text, values in held_out(random.Random(0)) for value in values]
    assert sum(hidden) >= 0.95 * len(hidden) > 100


@pytest.mark.parametrize("text", ["\x1b[36mpassword\x1b[0m=\x1b[35m%s\x1b[0m\n", "client_secret: >-\n  %s\n"])
def test_a_value_is_hidden_past_colour_codes_or_a_line_break(secrets, text):
    assert PLACEHOLDER.sub("%s", secrets.hide(text % "s3cr3tPassw0rd")) == text
