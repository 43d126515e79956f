import io
import json
import random
import re
import subprocess
import sys

import pytest
from diagnose.corpus import FOLDER, NAMES, ids, sample
from hypothesis import given
from hypothesis import strategies as st

from fatwood.cli.main import main
from fatwood.diagnose import decode, render
from fatwood.diagnose.catalogue import finding
from fatwood.diagnose.explain import explain, first_error
from fatwood.diagnose.finding import Evidence


@pytest.fixture
def fatwood_explain(tmp_path, capsys):
    def run(content, *options):
        (tmp_path / "build.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["explain", str(tmp_path / "build.log"), *options]), *capsys.readouterr()

    return run


def test_json_from_standard_input():
    command = [sys.executable, "-m", "fatwood", "explain", "--json"]
    done = subprocess.run(
        command, input=(FOLDER / "thc-removed.linux.log").read_bytes(), capture_output=True, check=False
    )
    (found,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, found["id"], found["evidence"][0]["line"]) == (1, "thc-removed", 2)
    assert found["cause"] and found["fix"] and "THC/THC.h" in found["evidence"][0]["text"]


def test_a_good_log_exits_with_0(fatwood_explain):
    assert fatwood_explain(sample("none.windows"), "--json") == (0, '{\n  "findings": []\n}\n', "")


@pytest.mark.parametrize("name", NAMES[::7])
def test_the_text_fits_a_screen_and_the_short_form_six_lines(fatwood_explain, name):
    assert len(fatwood_explain(sample(name))[1].splitlines()) <= 24
    short = render.short(explain(sample(name)) * 5)
    assert len(short.splitlines()) <= 6
    assert "fatwood run" not in short


@pytest.mark.parametrize(
    ("message", "encoding"),
    [
        *(("找不到指定的程序。", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk")),
        ("找不到指定的程序。", "big5"),
        ("指定されたプロシージャが見つかりません。", "cp932"),
        ("지정된 프로시저를 찾을 수 없습니다.", "cp949"),
        ("Не найдена указанная процедура.", "cp866"),
        ("Не найдена указанная процедура.", "cp1251"),
        ("La procédure spécifiée est introuvable.", "cp850"),
        ("The specified procedure could not be found.", "utf-16-le"),
        ("The specified procedure could not be found.", "utf-16-be"),
    ],
)
def test_a_file_as_windows_saves_it(fatwood_explain, message, encoding):
    text = sample("dll-wrong-torch.windows").replace("The specified procedure could not be found.", message)
    (found,) = json.loads(fatwood_explain(text.replace("\n", "\r\n").encode(encoding), "--json")[1])["findings"]
    assert (found["id"], found["evidence"][0]["line"]) == ("dll-wrong-torch", 16)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        ("\r\n".encode("utf-16"), "is empty"),
        (random.Random(0).randbytes(5000), "binary file"),
        (bytes(5000), "binary file"),
        (b"\x7fELF" + bytes(60), "fatwood inspect"),
    ],
    ids=["empty", "blank", "random", "zeros", "ELF"],
)
def test_what_is_no_log_is_refused(fatwood_explain, content, words):
    status, out, error = fatwood_explain(content, "--json")
    assert (status, out) == (2, "")
    assert words in error


def test_a_missing_file_a_folder_and_a_file_over_the_limit_are_refused(tmp_path, capsys):
    with open(tmp_path / "huge.log", "wb") as huge:
        huge.truncate(decode.SIZE_LIMIT + 1)
    for name, words in (("absent.log", "can't read"), (".", "can't read"), ("huge.log", "256 MiB")):
        assert main(["explain", str(tmp_path / name)]) == 2
        assert words in capsys.readouterr().err


def test_a_pipe_is_refused_once_it_passes_the_limit(monkeypatch, capsys):
    monkeypatch.setattr(decode, "SIZE_LIMIT", 2**20)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"more\n" * 2**19)))
    assert main(["explain"]) == 2
    assert "over the limit" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_failure_in_the_middle_of_a_long_noisy_log_keeps_its_line_number(fatwood_explain, encoding):
    words = (str(n).translate(str.maketrans("0123456789", "abcdefghij")) for n in range(30_000))
    noise = "".join(f"第{word}步: relative error: small enough to go on with the next\n" for word in words)
    status, out, _ = fatwood_explain((noise + sample("thc-removed.linux") + noise).encode(encoding), "--json")
    (found,) = json.loads(out)["findings"]
    assert (status, found["id"], found["evidence"][0]["line"]) == (1, "thc-removed", 30_002)


@pytest.mark.parametrize(
    "path",
    [
        "/home/mlopez/src/a.cu",
        "/data/home/mlopez/a.cu",
        "/Users/mlopez/a.cu",
        "/mnt/c/Users/mlopez/a.cu",
        "/home/mlopez/data/mlopez/a.cu",
        "/scratch/mlopez/a.cu",
        r"C:\Users\mlopez\a.cu",
        r"c:\\users\\mlopez\\a.cu",
        r"C:\Users\Ana mlopez\a.cu",
        "C:/Users/Ana mlopez/a.cu",
    ],
)
def test_markdown_has_no_user_names(fatwood_explain, path):
    out = fatwood_explain(f'{path}(3): error: identifier "gian" is undefined\n', "--markdown")[1]
    assert "USER" in out and "a.cu" in out
    assert "mlopez" not in out and "Ana" not in out


@given(st.lists(st.sampled_from([*"`*_<>[]()!@#\\ \n\x1b", "```", "<img src=x>", "@team", "http://a.b", "word"])))
def test_log_text_stays_text_in_markdown(pieces):
    from markdown_it import MarkdownIt

    hostile = "".join(pieces)
    found = finding("user-code-error", [Evidence(1, hostile)], message=hostile, place=hostile)
    blocks = MarkdownIt().parse(render.markdown([found], [("torch", hostile)]))
    assert [block.type for block in blocks].count("fence") == 1
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert sum(token.type == "strong_open" for token in inline) == 4  # These are the report's own labels.
    assert not re.search(r"[@#<]|://", "".join(token.content for token in inline if token.type == "text"))


@given(
    st.lists(st.tuples(st.sampled_from(NAMES), st.floats(0, 1), st.integers(0, 600), st.text(max_size=5)), max_size=6)
)
def test_any_patchwork_of_logs_gives_findings_with_lines_inside_it(parts):
    cuts = ((sample(name), start, length, glue) for name, start, length, glue in parts)
    text = "".join(log[int(start * len(log)) :][:length] + glue for log, start, length, glue in cuts)
    shown = [*first_error(text), *(evidence for found in explain(text) for evidence in found.evidence)]
    assert all(1 <= evidence.line <= text.count("\n") + text.count("\r") + 1 for evidence in shown)


def test_every_truncation_of_a_log_gives_its_finding_or_no_guess():
    text = sample("missing-transitive-include.clang") + sample("unknown.cut-off")
    results = {id for end in range(len(text)) for id in ids(text[:end])}
    assert results == {"user-code-error", "missing-transitive-include"}
