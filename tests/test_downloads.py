"""Downloads, archives, manifests and keys, against a server on loopback."""

import hashlib
import io
import json
import shutil
import tarfile
from types import SimpleNamespace

import mirror
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudadoctor.changes import keys
from cudadoctor.changes.redist import expand
from cudadoctor.errors import StepFailed
from cudadoctor.host import downloads
from cudadoctor.host.archives import unpack
from cudadoctor.steps import CheckKey, Download, Redist, Unpack
from cudadoctor.support.text import is_secure

from support import cudadoctor

CONTENT = bytes(range(256)) * 2048
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "PAUSES", (0, 0, 0))
    mirror.write(tmp_path / "served/file", CONTENT)
    with mirror.serving(tmp_path / "served") as server:
        server.folder, server.target = tmp_path / "served", tmp_path / "my cache 缓存/file"
        server.fetch = lambda checksum=CHECKSUM, name="file": downloads.fetch(
            [Download(f"{server.url}/{name}", str(server.target), checksum)]
        )
        yield server


def test_a_checked_file_is_fetched_once(server):
    server.fetch()
    server.fetch()
    assert server.target.read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_a_file_that_nothing_vouches_for_is_fetched_anew(server):
    mirror.write(server.target, "stale")
    mirror.write(server.target.with_suffix(".part"), "stale")
    server.fetch("")
    assert server.target.read_bytes() == CONTENT


def test_it_resumes_for_as_long_as_it_gains_ground(server):
    mirror.write(server.folder / "file.cut", str(1 << 16))
    server.fetch()
    assert server.target.read_bytes() == CONTENT
    assert [span for _, span in server.requests] == [None, *(f"bytes={n << 16}-" for n in range(1, 8))]


@pytest.mark.parametrize("left", [CONTENT[:1000], CONTENT, b"of another file", CONTENT * 2], ids=len)
def test_whatever_an_earlier_run_left_the_result_is_right(server, left):
    mirror.write(server.target.with_suffix(".part"), left)
    server.fetch()
    assert server.target.read_bytes() == CONTENT


def test_a_connection_that_is_always_cut_is_given_up(server):
    mirror.write(server.folder / "file.cut", "0")
    with pytest.raises(StepFailed, match="connection was cut"):
        server.fetch()
    assert not server.target.exists()


def test_a_wrong_checksum_shows_both_and_keeps_nothing(server):
    with pytest.raises(StepFailed, match=f"{CHECKSUM}, and the published one is sha256:00"):
        server.fetch("sha256:00")
    assert not list(server.target.parent.iterdir())


def test_a_404_is_not_retried(server):
    with pytest.raises(StepFailed, match="absent answered 404"):
        server.fetch(name="absent")
    assert len(server.requests) == 1


def test_redirects_are_followed_but_not_out_of_https(server):
    mirror.write(server.folder / "near.moved", f"{server.url}/file")
    server.fetch(name="near")
    mirror.write(server.folder / "far.moved", server.url.replace("http", "ftp") + "/file")
    with pytest.raises(StepFailed, match="not an HTTPS address"):
        server.fetch("", name="far")


def test_only_https_and_loopback_count_as_secure():
    assert all(
        map(is_secure, ["https://mirror.example/x", "http://localhost:80/x", "http://127.0.0.2", "http://[::1]/"])
    )
    plain = ["http://mirror.example", "http://127.0.0.1.example/", "http://localhost@mirror.example/", "file:///x"]
    assert not any(map(is_secure, plain))


def test_the_proxy_is_used(server, monkeypatch, tmp_path):
    with mirror.serving(tmp_path) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "none.example")
        with pytest.raises(StepFailed):
            server.fetch()
    assert proxy.requests == [(f"{server.url}/file", None)]


def test_room_is_checked_before_the_first_byte(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(StepFailed, match="needs 1 MB, and its disk has 0 MB free"):
        server.fetch()


def archive(*entries):
    """Each entry is a name, or a name with a type and a link's target."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for name, kind, target in (
            entry if isinstance(entry, tuple) else (entry, tarfile.REGTYPE, "") for entry in entries
        ):
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode, member.size = kind, target, 0o4777, 2 * (kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"ok"))
    return packed.getvalue()


def unpacked(tmp_path, content):
    unpack(Unpack(str(mirror.write(tmp_path / "a.tar.xz", content)), str(tmp_path / "in/cuda")))
    return tmp_path / "in/cuda"


def test_archives_merge_without_their_top_folder(tmp_path):
    unpacked(tmp_path, archive("./a/bin/nvcc", "a/LICENSE", ("a/bin/twin", tarfile.LNKTYPE, "a/bin/nvcc")))
    folder = unpacked(tmp_path, archive("b/lib/x.so.1", ("b/lib/x.so", tarfile.SYMTYPE, "x.so.1"), "b/LICENSE"))
    assert (folder / "bin/twin").read_text() == (folder / "lib/x.so").read_text() == "ok"
    assert (folder / "bin/nvcc").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    "entries",
    [
        ["top/../../escaped"],
        ["TMP/escaped"],
        [("top/link", tarfile.SYMTYPE, ".."), "top/link/escaped"],
        [("top/link", tarfile.SYMTYPE, "TMP"), "top/link/escaped"],
        [("top/a", tarfile.SYMTYPE, "b/.."), ("top/b", tarfile.SYMTYPE, "."), "top/a/escaped"],
        [("top/a", tarfile.SYMTYPE, "b/.."), ("top/b", tarfile.SYMTYPE, ".")],
        [("top/escaped", tarfile.LNKTYPE, "top/../../a.tar.xz")],
        [("top/escaped", tarfile.FIFOTYPE, "")],
    ],
)
def test_nothing_leaves_the_folder(tmp_path, entries):
    def here(entry):
        return entry.replace("TMP", str(tmp_path)) if isinstance(entry, str) else (*entry[:2], here(entry[2]))

    with pytest.raises(StepFailed, match="was refused: its entry"):
        unpacked(tmp_path, archive(*map(here, entries)))
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("content", [b"<html>", archive("top/file")[:60]], ids=["page", "cut"])
def test_a_damaged_archive_is_named(tmp_path, content):
    with pytest.raises(StepFailed, match="damaged"):
        unpacked(tmp_path, content)


def manifest_step(server, tmp_path):
    url = f"{server.url}/redist/redistrib_13.0.2.json"
    return Redist(url, "linux-x86_64", ("cuda_nvcc", "cuda_crt"), str(tmp_path), str(tmp_path / "cuda"))


def test_a_manifest_gives_only_the_parts_asked_for(server, tmp_path):
    mirror.redist(server.folder, "13.0.2", {"cuda_nvcc": CONTENT, "nvidia_driver": b"x"})
    download, unpacking = expand(manifest_step(server, tmp_path))
    assert download.url == f"{server.url}/redist/cuda_nvcc/linux-x86_64/cuda_nvcc-linux-x86_64-13.0.2-archive.tar.xz"
    assert (download.checksum, unpacking.archive) == (CHECKSUM, download.path)


@pytest.mark.parametrize("path", ["../x.tar.xz", "/x.tar.xz", "a/..", 5])
def test_a_manifest_names_only_files_below_itself(server, tmp_path, path):
    entry = {"relative_path": path, "sha256": "0" * 64, "size": "1"}
    mirror.write(server.folder / "redist/redistrib_13.0.2.json", json.dumps({"cuda_nvcc": {"linux-x86_64": entry}}))
    with pytest.raises(StepFailed, match="not one of NVIDIA's manifests"):
        expand(manifest_step(server, tmp_path))


@pytest.mark.parametrize("fault, said", [("escape", "leads out of"), ("checksum", "the published one is sha256")])
def test_a_failed_install_leaves_no_toolkit_and_no_shell_changes(server, tmp_path, fault, said):
    last = archive("top/../../escaped" if fault == "escape" else "top/include/cuda.h")
    mirror.redist(server.folder, "13.0.2", {"cuda_nvcc": archive("top/bin/nvcc"), "cuda_cudart": last})
    if fault == "checksum":
        next(server.folder.rglob("cuda_cudart-*")).write_text("tampered")
    home = mirror.write(tmp_path / "home/.profile", "mine\n").parent
    arguments = "install", "13.0", "--method", "redist", "--apply", "--yes", "--mirror", server.url
    result = cudadoctor(*arguments, env={"HOME": str(home), "PATH": "/usr/bin:/bin"})
    if result.returncode == 2:
        pytest.skip(f"this machine cannot take CUDA 13.0: {result.stderr}")
    assert result.returncode == 1
    assert said in result.stdout
    assert not (home / ".local/share").exists()
    assert (home / ".profile").read_text() == "mine\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_key_is_known_by_its_fingerprint(tmp_path, ending):
    path = str(mirror.write(tmp_path / "key", mirror.KEY.replace("\n", ending)))
    keys.check(CheckKey(path, mirror.FINGERPRINT))
    with pytest.raises(StepFailed, match=f"expected: {'A' * 40}\n +found: +{mirror.FINGERPRINT}"):
        keys.check(CheckKey(path, "A" * 40))


def test_a_second_key_cannot_ride_along(tmp_path):
    lines = mirror.KEY.split("\n")
    lines[2] = lines[2][:20] + lines[2][20:40][::-1] + lines[2][40:]
    path = str(mirror.write(tmp_path / "key", mirror.KEY + "\n".join(lines)))
    with pytest.raises(StepFailed, match=f"found: +{mirror.FINGERPRINT}, [0-9A-F]{{40}}"):
        keys.check(CheckKey(path, mirror.FINGERPRINT))


@given(st.integers(0, len(mirror.KEY)), st.text(max_size=4))
def test_a_damaged_key_is_no_defect(at, noise):
    assert all(len(found) == 40 for found in keys.fingerprints(mirror.KEY[:at] + noise + mirror.KEY[at + 2 :]))
