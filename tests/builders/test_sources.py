"""Downloads from a server on loopback, and the two large corpora on small archives in their layout."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from ambiguity_nlu.api.load_data import load_data
from ambiguity_nlu.builders.config_building import build_config
from ambiguity_nlu.builders.rules import Rules
from ambiguity_nlu.builders.sources import Sources
from ambiguity_nlu.catalog.corpora import CORPORA, SourceFile
from ambiguity_nlu.errors import BadInput


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


SENTENCE = {"text_id_": 1, "context": "", "target": "Hi.", "time_mean_NO": 2, "time_sum_list_NO": [4]}
SENTENCE["time_count_nonzero_list_NO"] = [2]
PROVO = json_lines(SENTENCE | {"id": f"1_{number}"} for number in range(3)).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(404 if self.path == "/gone" else 200)
        self.send_header("Content-Length", str(len(PROVO)))
        self.end_headers()
        self.wfile.write({"/cut": PROVO[:50], "/changed": PROVO.upper()}.get(self.path, PROVO))

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """`server.serve(*paths)` makes those paths the URLs of Provo."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("AMBI_SOURCES", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def serve(*paths):
        urls = [f"http://127.0.0.1:{server.server_port}/{path}" for path in paths]
        monkeypatch.setitem(
            CORPORA["provo"].files, "provo_rt.jsonl", SourceFile(hashlib.sha256(PROVO).hexdigest(), urls)
        )

    server.requests, server.serve = 0, serve
    yield server
    server.shutdown()
    server.server_close()


def test_a_mirror_stands_in_and_a_file_is_fetched_once(ambi, server):
    server.serve("gone", "changed", "good")
    assert [ambi("build", "provo").exit_code for _ in range(2)] == [0, 0]
    assert (server.requests, load_data("provo").rows.height) == (3, 3)


@pytest.mark.parametrize(
    ("path", "cause"),
    [("cut", "cut off"), ("changed", "wrong checksum"), ("gone", "404"), ("down", "cannot be reached")],
)
def test_a_failed_download_names_the_file_and_keeps_the_last_build(ambi, server, tmp_path, path, cause):
    server.serve("good")
    ambi("build", "provo")
    (tmp_path / "cache/sources/provo/provo_rt.jsonl").unlink()
    server.serve(path)
    if path == "down":
        server.shutdown()
        server.server_close()
    result = ambi("build", "provo")
    assert result.exit_code == 1
    assert all(part in result.stderr for part in ("provo/provo_rt.jsonl", cause, "--sources"))
    assert not list((tmp_path / "cache/sources/provo").iterdir())
    assert load_data("provo").rows.height == 3


def test_a_sources_folder_is_checked_and_nothing_is_fetched(ambi, server):
    server.serve("good")
    Path("mine/provo").mkdir(parents=True)
    assert "not in the sources folder" in ambi("build", "provo", "--sources", "mine").stderr
    Path("mine/provo/provo_rt.jsonl").write_bytes(PROVO)
    assert ambi("build", "provo", "--sources", "mine").exit_code == 0
    Path("mine/provo/provo_rt.jsonl").write_bytes(PROVO + b'{"id": "2_0"}\n')
    assert "provo_rt.jsonl has the wrong checksum" in ambi("build", "provo", "--sources", "mine").stderr
    assert "provo_rt.jsonl: line 4 lacks" in ambi("build", "provo", "--sources", "mine", "--skip-checksums").stderr
    assert (server.requests, load_data("provo").rows.height) == (0, 3)


def test_mnli_from_an_archive(tmp_path):
    def pair(id_, hypothesis, letters):
        labels = [{"e": "entailment", "n": "neutral", "c": "contradiction"}[letter] for letter in letters]
        texts = {"sentence1": " A premise. ", "sentence2": hypothesis}
        return {"pairID": id_, "annotator_labels": labels, "gold_label": "-", "genre": "slate"} | texts

    parts = {
        "matched": [pair("1e", "Overridden ", "eeenn"), pair("2e", "Excluded", "eeeen")],
        "mismatched": [pair("3n", "Clear", "nnnnn"), pair("3n", "Tied", "eennc")],
    }
    (tmp_path / "mnli").mkdir()
    (tmp_path / "chaosnli").mkdir()
    with zipfile.ZipFile(tmp_path / "mnli/multinli_1.0.zip", "w") as archive:
        for part, records in parts.items():
            archive.writestr(f"multinli_1.0/multinli_1.0_dev_{part}.jsonl", json_lines(records))
    chaos = {"uid": "1e", "label_count": [5, 5, 90], "example": {"premise": "A premise.", "hypothesis": "Overridden "}}
    (tmp_path / "chaosnli/chaosNLI_mnli_m.jsonl").write_text(json_lines([chaos]))
    data = build_config("mnli", Sources(tmp_path, checked=False), Rules(balance=False))
    assert data.rows.select("id", "hypothesis", "label", "gold", "votes").sort("id").rows() == [
        ("1e", "Overridden", 0, "contradiction", [5, 5, 90]),
        ("3n", "Clear", 0, "neutral", [0, 5, 0]),
        ("3n-2", "Tied", 1, None, [2, 2, 1]),
    ]
    assert "checksums skipped" in data.notes[0]
    (tmp_path / "mnli/multinli_1.0.zip").write_bytes(b"cut")
    with pytest.raises(BadInput, match=r"multinli_1\.0\.zip.*Download the file again"):
        build_config("mnli", Sources(tmp_path, checked=False))


def test_writingprompts_from_an_archive(tmp_path):
    prompts = ["[ WP ] You do n't sleep .", "[ EU ] You do n't sleep .", *["You do n't sleep ."] * 3, "[ WP ] Rare"]
    stories = [f"`` It 's {n} , '' I said . <newline> <newline> End ( really ) !" for n in range(6)]
    (tmp_path / "writingprompts").mkdir()
    with tarfile.open(tmp_path / "writingprompts/writingPrompts.tar.gz", "w:gz") as archive:
        for split in ("test", "train", "valid"):
            for side, lines in (("source", prompts), ("target", stories)):
                content = "".join(f"{line}\n" for line in lines).encode()
                member = tarfile.TarInfo(f"writingPrompts/{split}.wp_{side}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    rows = build_config("writingprompts", Sources(tmp_path, checked=False)).rows
    assert rows.select("split", "context").rows() == [("validation", "You don't sleep."), ("test", "You don't sleep.")]
    assert rows["productions"][0].to_list() == [f'"It\'s {n}," I said.\n\nEnd (really)!' for n in range(5)]
