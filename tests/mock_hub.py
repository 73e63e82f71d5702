"""A Hugging Face Hub on loopback, as far as uploads and downloads of dataset repositories need one.

`from tests.mock_hub import hub` gives a test the fixture. Large files travel by Git LFS, as Xet needs its own service.
"""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import yaml

TOKEN = "hf_mock"
USER = "user"
LFS_SUFFIXES = (".parquet", ".safetensors")
REPO = r"(?P<repo>[\w.-]+/[\w.-]+?)"


@dataclass
class Repo:
    private: bool
    history: list[dict[str, bytes]] = field(default_factory=lambda: [{".gitattributes": b"*.parquet filter=lfs\n"}])
    """The files after each commit. The first is the repository's creation."""

    @property
    def files(self):
        return self.history[-1]

    @property
    def commits(self):
        return len(self.history) - 1

    def sha(self, number=None):
        number = self.commits if number is None else number
        return hashlib.sha1(
            repr((number, {path: _oid(path, b) for path, b in self.history[number].items()})).encode()
        ).hexdigest()

    def at(self, revision):
        number = next((n for n in range(len(self.history)) if self.sha(n) == revision), self.commits)
        return self.sha(number), self.history[number]


@dataclass
class Hub:
    url: str = ""
    repos: dict[str, Repo] = field(default_factory=dict)
    lfs: dict[str, bytes] = field(default_factory=dict)
    requests: list[tuple[str, str]] = field(default_factory=list)
    refuse: dict[str, int] = field(default_factory=dict)
    """A status to answer with, for requests whose path holds the key."""


class Refusal(Exception):
    def __init__(self, status, message, code=None):
        self.status, self.message, self.code = status, message, code


def _oid(path, content):
    if path.endswith(LFS_SUFFIXES):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _entries(files):
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents} - {"."}
    entries = [{"type": "directory", "path": path, "oid": "0" * 40, "size": 0} for path in sorted(folders)]
    for path, content in files.items():
        entries.append({"type": "file", "path": path, "oid": _oid("", content), "size": len(content)})
        if path.endswith(LFS_SUFFIXES):
            entries[-1]["lfs"] = {"oid": _oid(path, content), "size": len(content), "pointerSize": 130}
    return entries


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    ROUTES = (
        ("POST", r"/api/repos/create", "create"),
        ("POST", r"/api/validate-yaml", "validate"),
        ("POST", rf"/api/datasets/{REPO}/preupload/[^/]+", "preupload"),
        ("POST", rf"/api/datasets/{REPO}/commit/[^/]+", "commit"),
        ("POST", rf"/api/datasets/{REPO}/paths-info/(?P<revision>[^/]+)", "paths_info"),
        ("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch", "batch"),
        ("PUT", r"/lfs/(?P<oid>\w+)", "put"),
        ("GET", rf"/api/datasets/{REPO}/tree/(?P<revision>[^/]+)/?(?P<path>.*)", "tree"),
        ("GET", rf"/api/datasets/{REPO}(/revision/(?P<revision>[^/]+))?", "info"),
        ("GET", rf"/datasets/{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", "resolve"),
    )

    def handle_any(self):
        self.hub, url = self.server.hub, urlsplit(self.path)
        self.query, self.extra, self.status = parse_qs(url.query), {}, 200
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.hub.requests.append((self.command, url.path))
        try:
            answer = self.route(unquote(url.path))
        except Refusal as refusal:
            self.status, answer = refusal.status, {"error": refusal.message, "url": self.extra.pop("url", None)}
            self.extra |= {"X-Error-Code": refusal.code} if refusal.code else {}
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(self.status)
        for name, value in (self.extra | {"Content-Length": len(content), "Content-Type": "application/json"}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def log_message(self, *args):
        pass

    def route(self, path):
        for part, status in self.hub.refuse.items():
            if part in path:
                raise Refusal(status, "Refused by the test")
        logged_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        for method, pattern, name in self.ROUTES:
            if method == self.command.replace("HEAD", "GET") and (match := re.fullmatch(pattern, path)):
                arguments = match.groupdict()
                if name in ("create", "preupload", "commit", "batch") and not logged_in:
                    raise Refusal(401, "Invalid username or password.")
                if "repo" in arguments:
                    self.repo_id = arguments["repo"]
                    arguments["repo"] = repo = self.hub.repos.get(self.repo_id)
                    if repo is None or (repo.private and not logged_in):
                        raise Refusal(404 if logged_in else 401, "Repository not found", "RepoNotFound")
                return getattr(self, name)(**arguments)
        raise Refusal(404, f"The mock Hub has no {self.command} {path}")

    def create(self):
        request = json.loads(self.body)
        repo_id = f"{request['organization'] or USER}/{request['name']}"
        url = f"{self.hub.url}/datasets/{repo_id}"
        if repo_id in self.hub.repos:
            self.extra["url"] = url
            raise Refusal(409, "You already created this dataset repo")
        self.hub.repos[repo_id] = Repo(private=request.get("visibility") == "private")
        return {"url": url}

    def validate(self):
        content = json.loads(self.body)["content"]
        if content.startswith("---\n"):
            yaml.safe_load(content.split("---\n")[1])
        return {"errors": [], "warnings": []}

    def preupload(self, repo):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        return {
            "files": [
                {"path": path, "uploadMode": "lfs" if path.endswith(LFS_SUFFIXES) else "regular", "shouldIgnore": False}
                | ({"oid": _oid(path, repo.files[path])} if path in repo.files else {})
                for path in paths
            ]
        }

    def batch(self, repo):
        objects = json.loads(self.body)["objects"]
        for file in objects:
            if file["oid"] not in self.hub.lfs:
                file["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{file['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def put(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "The content does not match its oid")
        self.hub.lfs[oid] = self.body
        return {}

    def commit(self, repo):
        files = dict(repo.files)
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit", repo.sha()) != repo.sha():
                raise Refusal(412, "A commit has happened since.")
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.hub.lfs[value["oid"]]
            elif key == "deletedFile" and files.pop(value["path"], None) is None:
                raise Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
            elif key == "deletedFolder":
                files = {path: b for path, b in files.items() if not PurePosixPath(path).is_relative_to(value["path"])}
        repo.history.append(files)
        return {"commitUrl": f"{self.hub.url}/datasets/{self.repo_id}/commit/{repo.sha()}", "commitOid": repo.sha()}

    def info(self, repo, revision):
        sha, files = repo.at(revision)
        return {"id": self.repo_id, "private": repo.private, "sha": sha, "siblings": [{"rfilename": p} for p in files]}

    def tree(self, repo, revision, path):
        entries = [entry for entry in _entries(repo.at(revision)[1]) if entry["path"].startswith(path and f"{path}/")]
        if not entries:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        recursive = self.query.get("recursive", [""])[0].lower() == "true"
        return [entry for entry in entries if recursive or entry["path"].rpartition("/")[0] == path]

    def paths_info(self, repo, revision):
        paths = parse_qs(self.body.decode()).get("paths", [])
        return [entry for entry in _entries(repo.at(revision)[1]) if entry["path"] in paths]

    def resolve(self, repo, revision, path):
        self.extra["X-Repo-Commit"], files = repo.at(revision)
        if path not in files:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        content = files[path]
        self.extra["ETag"] = f'"{_oid(path, content)}"'
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, part = int(span[1]), content[int(span[1]) : int(span[2] or len(content)) + 1]
            self.status, self.extra["Content-Range"] = 206, f"bytes {start}-{start + len(part) - 1}/{len(content)}"
            return part
        return content


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A running Hub that huggingface_hub talks to, in this process and its children, logged in as `user`."""
    from huggingface_hub import constants, hf_api

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.hub = Hub(f"http://127.0.0.1:{server.server_port}")
    url, cache = server.hub.url, str(tmp_path / "hub-cache")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    switches = {"HF_HUB_DISABLE_XET": True, "HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_OFFLINE": False}
    for name, value in {"HF_ENDPOINT": url, "HF_TOKEN": TOKEN, "HF_HUB_CACHE": cache, "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    for name, value in switches.items():
        monkeypatch.setenv(name, str(int(value)))
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in (
        switches | {"ENDPOINT": url, "HF_HUB_CACHE": cache, "HUGGINGFACE_CO_URL_TEMPLATE": template}
    ).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    yield server.hub
    server.shutdown()
    server.server_close()
