"""No secret reaches a session or an export, and a session is its owner's alone."""

import os
import stat

import pytest

from costtui.engine.run.follow import open_feed
from costtui.engine.secrets import MASK, Secrets
from costtui.tui.exports import FORMATS, render
from tests.run.harness import cli

TRAINING = ("--step", "leak_train.py:step", "--", "python", "leak_train.py")


def everything(path):
    feed = open_feed(path)
    has_lines = any(each.lines and each.lines.lines for each in feed.report().series)
    formats = [each for each in FORMATS if has_lines or each != "speedscope"]
    return [path.read_text(), *(render(feed.report(), each, feed.session) for each in formats)]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (("watch", *TRAINING, "--hf-token", "FAKE_ARG_SECRET", "--fail"), "RuntimeError: 401 for"),
        (("watch", "--steps", "5", *TRAINING, "--api_key=FAKE_ARG"), f"logging in with {MASK}"),
        (
            ("watch", "--set", "token=FAKE_A,FAKE_B", *TRAINING, "{token}"),
            f'leak_train.py","{MASK}',
        ),
        (("run", "--quick", "--", "echo", "redis://me:FAKE_PW@db/0"), f"redis://me:{MASK}@db"),
        (("run", "leak_model.py:step", "--set", "n=10,1000,9999", "--quick"), "DB_PASSWORD = "),
        (
            ("ab", "leak_model.py:step", "--set", "n=10", "--quick", "--env-a", "HF_TOKEN=FAKE_x"),
            f'"HF_TOKEN":"{MASK}"',
        ),
    ],
)
def test_no_secret_is_recorded(folder, monkeypatch, words, kept):
    monkeypatch.setenv("MY_TOKEN", "FAKE_ENV_SECRET")
    cli(words[0], "-o", "session.json", *words[1:])
    texts = everything(folder / "session.json")
    assert kept in texts[0] and not [text for text in texts if "FAKE" in text]
    assert mode(folder / "session.json") == 0o600


def test_the_code_still_gets_the_secret_and_a_saved_run_does_not_pass_on_its_mask(folder):
    check = (
        "--parse",
        r"took (\d+)",
        "--unit",
        "ms",
        "--",
        "sh",
        "-c",
        'echo took "$1"',
        "--token",
    )
    assert cli("run", "--quick", "-o", "s.json", *check, "1234x5678").returncode == 0
    assert open_feed(folder / "s.json").report().series[0].points[0].cost.value == 1.234
    assert "does not keep the secret" in cli("resume", "s.json", "--max-time", "1").stderr


def test_an_export_has_no_source_line_that_it_does_not_show(folder):
    (folder / "leak_helper.py").write_text("OTHER = 'aside'\ndef work(n):\n  return sum(range(n))")
    cli("run", "leak_model.py:step", "--set", "n=10,100,1000", "--quick", "-o", "s.json")
    session, *exports = everything(folder / "s.json")
    assert "aside" in session and not [text for text in exports if "aside" in text]
    assert any("sum(range(n))" in text for text in exports)


def test_files_are_private_and_one_that_is_replaced_keeps_its_mode(folder, data_folder):
    data_folder.mkdir(parents=True, mode=0o755)
    run = ("run", "--quick", "--no-trace", "--overwrite", "-o", "s.json", "--", "true")
    assert cli(*run).returncode == 0 and mode(data_folder) == 0o700
    (folder / "s.json").chmod(0o640)
    assert cli(*run).returncode == 0 and mode(folder / "s.json") == 0o640
    export = ("report", "s.json", "-o", "page.html", "--overwrite")
    cli(*export, umask=0o022)
    assert mode(folder / "page.html") == 0o644
    (folder / "page.html").chmod(0o600)
    cli(*export, umask=0o022)
    assert mode(folder / "page.html") == 0o600


def test_an_older_session_is_exported_without_its_secrets(folder):
    cli("run", "--quick", "--no-trace", "-o", "s.json", "--", "echo", "--password", "hunter22")
    (folder / "s.json").write_text((folder / "s.json").read_text().replace(MASK, "hunter22"))
    assert not [text for text in everything(folder / "s.json")[1:] if "hunter22" in text]


@pytest.mark.parametrize(
    "line",
    [
        "--token abcd",
        "--hf-token=x",
        "--hub_token abc",
        "--wandb-api-key 0123",
        "--apiKey abc",
        "--password 123456",
        "--client_secret -dash",
        "+db.password=abc",
        "env AWS_SECRET_ACCESS_KEY=abc",
        "env DB_PASS=abc",
        "env STRIPE_KEY=abc1",
        "env PGPASSWORD=abc",
        "env HFTOKEN=abc",
        "env SECRET_KEY_BASE=abc",
        "env HF_TOKEN_WRITE=abc",
        "--dbpassword abc",
        "--api-keys abc",
        "--opts db.password abc",
        "postgresql://me:abc/abc@host",
        "https://host/data?sig=0123aB4cD5eF6gH7",
        "--key 9f8e7d6c5b4a39281706",
        "--uri=postgres://me:p@ss@host/db",
        "https://host/data?limit=5&access_token=abc",
        "https://0123456789abcdefghij@github.example/x",
    ],
)
def test_an_argument_that_is_named_like_a_secret_is_masked(line):
    masked = " ".join(Secrets().mask_arguments(line.split()))
    assert masked.count(MASK) == 1
    assert not [each for each in ("abc", "ss@", "0123", "123456", "dash") if each in masked]


@pytest.mark.parametrize(
    "line",
    [
        "--max-tokens 512 --max_new_tokens=64 --tokenizer gpt2 --num-tokens 1K",
        "--pad-token <pad> --eos_token=</s> --cost-per-token 0.5 --token 4096",
        "--sort-key loss --text_key body --key image --forward-pass fused",
        "--use-auth-token --lr 0.1 --token-file /run/token --secret false",
        "env TOKENIZERS_PARALLELISM=false SSH_AUTH_SOCK=/tmp/agent PWD=/data",
        "--model-key Llama-3.1-8B-Instruct --s3-key data/train/shard0001.tar user_key=user_id",
        "env LABEL_KEY=labels python secret.py data.txt --monkey patch --api-tokens 512",
        "https://host:8080/path@v1 git@host:me/repo.git",
    ],
)
def test_an_ordinary_setting_stays(line):
    assert " ".join(Secrets().mask_arguments(line.split())) == line


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Namespace(hf_token='abc', lr=1)", "Namespace(hf_token='#', lr=1)"),
        ('{"api_key": "abc", "eos_token": "</s>"}', '{"api_key": "#", "eos_token": "</s>"}'),
        ("password ...... abc | hf_token | abc |", "password ...... # | hf_token | # |"),
        ("wandb_api_key       : abc", "wandb_api_key       : #"),
        ("Authorization: Basic bWU6aHVudGVyMg==", "Authorization: Basic #"),
        ('TOKEN = "abc"; LABEL_KEY = "labels"', 'TOKEN = "#"; LABEL_KEY = "labels"'),
        ("BACKWARD_PASS=13ms", "BACKWARD_PASS=13ms"),
        ("password: hunter2", "password: #"),
        ("Authorization: Bearer eyJhbGciOiJub25lIn0.eyJhIjoxfQ", "Authorization: Bearer #"),
        ("python train.py --token abc; ls", "python train.py --token #; ls"),
        ("token: the, key=loss, next token 15", "token: the, key=loss, next token 15"),
        (
            "key = jax.random.PRNGKey(0), key=layers.0.weight",
            "key = jax.random.PRNGKey(0), key=layers.0.weight",
        ),
        ("the pass took 1.5e-05 s, secret", "the pass took 1.5e-05 s, secret"),
    ],
)
def test_output_loses_what_it_names_as_a_secret(text, masked):
    assert Secrets().mask(text) == masked.replace("#", MASK)


def test_source_loses_literals_and_keeps_code_and_its_lines():
    source = (
        'API_KEY: str = "abcd"\ntoken = tokens[0]\npassword = ask()\nenv["HF_TOKEN"] = "efgh"\n'
    )
    secrets = Secrets()
    assert secrets.mask(source, source=True) == source.replace("abcd", MASK).replace("efgh", MASK)
    assert secrets.mask("abcd, efgh, abcdef, ask") == f"{MASK}, {MASK}, abcdef, ask"


def test_a_password_that_is_one_of_our_words_spoils_no_session(folder):
    env = os.environ | {"A_PASSWORD": "error", "B_PASSWORD": "named", "C_SECRET": "complete"}
    cli("watch", "-o", "s.json", *TRAINING, "--fail", env=env)
    assert open_feed(folder / "s.json").report().watched[0].steps == 40
