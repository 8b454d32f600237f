"""What save() does to files, links, pipes and descriptors."""

import errno
import os
import re
import signal
import socket
import stat
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from helpers import in_threads, python

import countmin
from countmin import CountMinSketch
from countmin._storage import atomic

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
ROOT_USER = hasattr(os, "geteuid") and os.geteuid() == 0
root_only = pytest.mark.skipif(not ROOT_USER, reason="needs to act as several users")
USER, OTHER = 54321, 54322
OLD, NEW = CountMinSketch(["old"], width=50), CountMinSketch(["new"], width=5)
LARGE = CountMinSketch(["large"], width=50_000)


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        return False
    return True


@pytest.fixture(params=["nameless", "named"])
def each_draft(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(atomic, "_open_nameless", lambda *_: None)


@pytest.fixture
def path(each_draft):
    """A saved sketch, in a folder that every user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        OLD.save(Path(folder, "sketch.cms"))
        yield Path(folder, "sketch.cms")
        assert not list(Path(folder).glob(".countmin-*"))


@contextmanager
def unprivileged():
    if ROOT_USER:
        os.seteuid(USER)
    try:
        yield
    finally:
        if ROOT_USER:
            os.seteuid(0)


def permissions(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.mark.usefixtures("each_draft")
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)

    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*sketch\.cms"):
        CountMinSketch(["new"]).save(path)
    assert countmin.load(path)["old"] == 1
    assert os.listdir(tmp_path) == ["sketch.cms"]


@posix_only
@pytest.mark.parametrize("room", [0, 30, 5000, 19_100])
def test_a_write_that_the_system_cuts_short_leaves_the_old_file_whole(tmp_path, room):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = f"""if True:
        import countmin, resource, sys
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        countmin.CountMinSketch(["new"]).save(sys.argv[1])
    """
    assert re.search(r"OSError.*sketch\.cms", python("-c", program, path, check=False).stderr)
    assert countmin.load(path) == CountMinSketch(["old"])
    assert os.listdir(tmp_path) == ["sketch.cms"]


def test_a_crash_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = "import countmin, os, sys; os.fsync = lambda _: os._exit(9); "
    program += "countmin.CountMinSketch(['new']).save(sys.argv[1])"
    assert python("-c", program, path, check=False).returncode == 9
    assert countmin.load(path)["old"] == 1


@posix_only
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = """if True:
        import countmin, resource, signal, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system kills it at that byte
        countmin.CountMinSketch(["new"]).save(sys.argv[1])
    """
    assert python("-c", program, path, check=False).returncode == -signal.SIGXFSZ
    if has_nameless_files(tmp_path):
        assert os.listdir(tmp_path) == ["sketch.cms"]
    assert countmin.load(path) == CountMinSketch(["old"])


@posix_only
def test_save_keeps_permissions_links_and_pipes(tmp_path):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    target.touch(0o600)
    link.symlink_to(target)
    sketch = CountMinSketch(["a"], width=5)
    sketch.save(link)
    assert link.is_symlink()
    assert (stat.S_IMODE(target.stat().st_mode), countmin.load(target)) == (0o600, sketch)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        sketch.save(pipe)
        assert reader.read() == sketch.to_bytes()


def test_the_draft_can_be_read_back_and_is_dropped_on_an_exception(path):
    with pytest.raises(KeyError), atomic.writing(path) as file:
        file.write(b"draft")
        file.seek(0)
        assert file.read() == b"draft"
        raise KeyError
    assert countmin.load(path) == OLD


@posix_only
@pytest.mark.parametrize(
    "name", ["", ".", "new/", "new/.", "new/../other", "sketch.cms/", "to-folder", "loop"]
)
def test_a_path_that_open_refuses_is_refused(path, monkeypatch, name):
    monkeypatch.chdir(path.parent)
    os.symlink("new/", "to-folder")
    os.symlink("loop", "loop")
    with pytest.raises(OSError):
        open(name, "wb").close()
    with pytest.raises(OSError) as caught:
        NEW.save(name)
    assert caught.value.filename == name
    assert sorted(os.listdir()) == ["loop", "sketch.cms", "to-folder"]
    assert countmin.load(path) == OLD


@posix_only
def test_a_new_file_is_made_as_open_makes_it(path):
    link, made, opened = (path.with_name(name) for name in ("link", "made", "opened"))
    link.symlink_to("made")
    NEW.save(link)
    opened.touch()
    assert (permissions(made), countmin.load(made)) == (permissions(opened), NEW)


def test_a_read_only_file_is_refused(path):
    path.chmod(0o444)
    with unprivileged(), suppress(PermissionError), open(path, "ab"):
        pytest.skip("open() itself can write it, as under Wine for root")
    with unprivileged(), pytest.raises(PermissionError, match=r"sketch\.cms"):
        NEW.save(path)
    assert countmin.load(path) == OLD


@root_only
@pytest.mark.parametrize("mode", [0o600, 0o440, 0o2775])
def test_root_keeps_a_users_file_theirs(path, mode):
    os.chown(path, USER, OTHER)
    path.chmod(mode)
    with open(path, "rb") as reader:
        NEW.save(path)
        assert reader.read() == OLD.to_bytes()  # so it was replaced in one step
    assert (permissions(path), countmin.load(path)) == ((USER, OTHER, mode), NEW)


@root_only
@pytest.mark.parametrize("folder_mode", [0o777, 0o1777])
def test_a_user_keeps_another_users_file_theirs(path, folder_mode):
    path.parent.chmod(folder_mode)
    os.chown(path, OTHER, OTHER)
    path.chmod(0o666)
    with unprivileged():
        NEW.save(path)
    assert (permissions(path), countmin.load(path)) == ((OTHER, OTHER, 0o666), NEW)


@posix_only
def test_a_writable_file_in_a_read_only_folder(path):
    path.chmod(0o666)
    path.parent.chmod(0o555)
    with unprivileged():
        NEW.save(path)
        with pytest.raises(PermissionError, match="other"):
            NEW.save(path.with_name("other"))
    assert countmin.load(path) == NEW


@linux_only
def test_access_lists_are_kept_and_none_is_gained(path):
    entries = [(1, 6, -1), (2, 4, USER), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    one_reader = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(path.parent, "system.posix_acl_default", one_reader)
    except OSError:
        pytest.skip("the file system has no access lists")
    NEW.save(path)
    assert "system.posix_acl_access" not in os.listxattr(path)
    os.removexattr(path.parent, "system.posix_acl_default")
    os.setxattr(path, "system.posix_acl_access", one_reader)
    NEW.save(path)
    assert os.getxattr(path, "system.posix_acl_access") == one_reader


@pytest.mark.parametrize("sketch", [NEW, LARGE], ids=["smaller", "larger"])
def test_every_name_of_a_file_gets_the_new_sketch(path, sketch):
    os.link(path, path.with_name("twin"))
    sketch.save(path)
    assert countmin.load(path.with_name("twin")) == countmin.load(path) == sketch


def test_a_file_that_is_mounted_by_itself(path, monkeypatch):
    def busy(*_names):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", busy)
    NEW.save(path)
    assert countmin.load(path) == NEW


def test_a_full_disk_leaves_a_file_with_two_names_whole(path, monkeypatch):
    def full(descriptor):
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            raise OSError(errno.ENOSPC, "No space left on device")

    os.link(path, path.with_name("twin"))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        LARGE.save(path)
    assert countmin.load(path) == OLD


@posix_only
@pytest.mark.parametrize("unlinked", [False, True])
@pytest.mark.parametrize(("mode", "kept"), [("w+b", b""), ("r+b", b""), ("a+b", OLD.to_bytes())],
                         ids=["new", "overwritten", "appended"])  # fmt: skip
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"])
def test_the_bytes_reach_an_open_descriptor(tmp_path, folder, mode, kept, unlinked):
    if not os.path.isdir(folder):
        pytest.skip(f"there is no {folder}")
    OLD.save(tmp_path / "file")
    with open(tmp_path / "file", mode, buffering=0) as file:
        if unlinked:
            os.unlink(file.name)
        NEW.save(f"{folder}/{file.fileno()}")
        file.write(b"after")
        file.seek(0)
        assert file.read() == kept + NEW.to_bytes() + b"after"
    assert os.listdir(tmp_path) == ([] if unlinked else ["file"])


@posix_only
def test_standard_output_gets_the_bytes_in_their_turn(tmp_path):
    (tmp_path / "link").symlink_to("/dev/stdout")
    program = "import countmin; s = countmin.CountMinSketch(['new'], width=5); print('before'); "
    program += "s.save('/dev/stdout'); s.save('link'); print('after')"
    with tempfile.TemporaryFile(dir=tmp_path) as output:
        subprocess.run([sys.executable, "-c", program], stdout=output, cwd=tmp_path, check=True)
        output.seek(0)
        assert output.read() == b"before\n" + 2 * NEW.to_bytes() + b"after\n"
    assert os.listdir(tmp_path) == ["link"]


@posix_only
def test_descriptors_that_are_sockets_closed_or_for_reading(path):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        NEW.save(f"/dev/fd/{ours.fileno()}")
        assert theirs.recv(1000) == NEW.to_bytes()
    with open(path, "rb") as file, pytest.raises(OSError, match="/dev/fd"):
        NEW.save(f"/dev/fd/{file.fileno()}")
    with pytest.raises(OSError, match="/dev/fd"):
        NEW.save(f"/dev/fd/{2**70}")
    assert countmin.load(path) == OLD


@linux_only
def test_a_pipe_that_does_not_block_gets_every_byte():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def write():
        with open(writer, "wb"):
            LARGE.save(f"/dev/fd/{writer}")

    def read():
        with open(reader, "rb") as file:
            assert file.read() == LARGE.to_bytes()

    in_threads(write, read)
