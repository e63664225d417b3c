import pytest

from sandbox_kernel.policy.redact import MARK, redact, redact_argv

FILLER = "a1B2" * 9


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("git clone https://me:%@example.com/r.git", "p@ss:w0rd"),
        ("psql postgres://me@corp.test:%@db/x", "hunter2"),
        ("redis://:%@db:6379", "hunter2"),
        ("s3://key:%@bucket", "abc/def+ghi"),
        ("git clone https://%@example.com/r", FILLER),
        ("curl 'https://example.com/?a=1&access_token=%&b=2'", "hunter2"),
        ("curl 'https://example.com/?sv=1&sig=%'", "abc+def"),
        ("API_TOKEN=% make; ls", "hunter2"),
        ("PGPASSWORD='%' psql", "two words"),
        ('export AWS_SECRET_ACCESS_KEY="%"; ls', 'two \\" words'),
        ("MYSQL_PWD=% OPENAI_KEY=% DB_PASS=% run", "hunter2"),
        ("""curl -d '{"password": "%", "a": 1}' x""", "hunter2"),
        ('curl -d "{\\"apiKey\\":\\"%\\"}" x', "hunter2"),
        ("os.environ['HF_TOKEN'] = '%'", "hunter2"),
        ("tool --token % --api-key=% --client-secret '%' run", "hunter2"),
        ("aws configure set aws_secret_access_key %", "abc/def"),
        ("curl -H 'Authorization: Bearer %' x", "hunter2"),
        ('curl -H "Authorization: Basic %" -H "X-Api-Key: %" x', "bWU6cHc="),
        ("curl -H 'Cookie: %' x", "a=1; b=2"),
        ("curl -sS -u me:% x", "hunter2"),
        ("mysql -u root -p% db", "hunter2"),
        ("sshpass -p % ssh x", "hunter2"),
        ("docker login -u me -p % x", "hunter2"),
        ("redis-cli -a % ping", "hunter2"),
        ("machine x login me password %", "hunter2"),
        ("-----BEGIN RSA PRIVATE KEY-----\n%\n-----END RSA PRIVATE KEY-----", f"{FILLER}\n{FILLER}\nab=="),
        ("echo %", f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}"),
        ("echo %", "AKIA" + "A1" * 8),
        *[
            ("echo % | x", prefix + FILLER)
            for prefix in ("ghp_", "glpat-", "hf_", "sk-ant-", "xoxb-", "AIza")
        ],
    ],
)
def test_the_secret_goes_and_the_rest_stays(template, secret):
    assert redact(template.replace("%", secret)) == template.replace("%", MARK)


@pytest.mark.parametrize(
    "text",
    [
        "python train.py --max-tokens 5 --tokenizer=bert --password-file pw.txt",
        "PATH=/bin PWD=/x bypass=1 sort --key=2 f",
        "git clone ssh://git@example.com:22/r.git",
        "curl http://localhost:8000/@me",
        'TOKEN=$(cat file) SECRET="$OTHER" PASSWORD=`get` run',
        "TOKEN= make install",
        'grep "password=" file; ls',
        "mkdir -p out && docker run -p 80:80 -u 1:1 image",
        "docker login --password-stdin x",
        "psql --no-password db",
        "pip install scikit-learn task-scheduler-for-long-running-jobs",
        "git checkout " + "0123456789abcdef" * 2,
        "echo '-----BEGIN PRIVATE KEY-----'; make install",
        "caf\udce9 İ",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert redact(text) == text


def test_a_substitution_inside_a_secret_stays_in_view():
    assert redact('TOKEN="abc$(make install)"') == f'TOKEN="{MARK}$(make install)"'


@pytest.mark.parametrize(
    "template",
    [
        ["tool", "--token", "%", "", "next"],
        ["tool", "--password=%", "next"],
        ["mysql", "-p%", "db"],
        ["curl", "-u", "me:%", "x"],
    ],
)
def test_argv_items_are_read_together(template):
    argv = [item.replace("%", "$a b;'c") for item in template]
    assert redact_argv(argv) == [item.replace("%", MARK) for item in template]


def test_a_script_in_argv_loses_only_its_secret():
    assert redact_argv(["sh", "-c", "TOKEN=abc make all"]) == ["sh", "-c", f"TOKEN={MARK} make all"]


@pytest.mark.parametrize(
    "unit",
    [
        *(
            "a",
            "-",
            "token",
            "token='",
            'token=\\"',
            "token=$(",
            "://a:",
            "://",
            "eyJ",
            "eyJaaaaaaaaa-",
            "sk-",
        ),
        *("curl -u ", "mysql ", "set ", "cookie:a", "authorization:", "-----BEGIN PRIVATE KEY----- a"),
    ],
)
def test_repetitive_text_does_not_stall_it(unit):
    # At this length a quadratic pattern would outlast the suite's time limit.
    text = unit * (300_000 // len(unit))
    assert redact(f"@ key\n{text}\n; --token abc").endswith(f"--token {MARK}")
